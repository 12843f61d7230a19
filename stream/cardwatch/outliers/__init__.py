"""Outlier methods on plain arrays. Higher scores are stranger."""
