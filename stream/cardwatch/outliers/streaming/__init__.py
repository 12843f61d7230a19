"""Scorers for one record at a time, with river's `score_one` and `learn_one`, on the engine's kernels."""
