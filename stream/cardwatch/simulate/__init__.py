"""Seeded, labelled card traffic: `world` is who and where, `spending` and `fraud` are what happens."""
