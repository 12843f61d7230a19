"""Cardwatch: a streaming credit-card fraud monitor."""
