"""Membership of the consumer group: who owns which partition, and how its records arrive."""
