"""The thinking: Shard, Learner and Model. Nothing here does I/O or reads the wall clock."""
