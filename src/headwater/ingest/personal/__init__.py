"""Keeps erased values out of a source, and notes the columns that are newly personal."""
