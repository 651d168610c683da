"""Models in SQL and in Python, and their headers."""
