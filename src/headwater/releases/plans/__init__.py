"""Decides whether a unit is stale, and what it would be built from."""
