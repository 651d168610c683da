"""What each table, column and row comes from, and what depends on it."""
