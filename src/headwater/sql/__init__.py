"""Parses SQL, follows its columns, and translates it. Nothing here knows a project or runs a query."""
