"""The compiled path that each event takes through a shard. `step.py` is the way in."""
