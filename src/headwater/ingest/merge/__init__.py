"""Folds a table's deliveries into its rows, its rejects and its history."""
