"""Exactly-once delivery and recovery, written once for the shards and the learner."""
