"""Reads what earlier versions have left in places that are never rewritten. `migrations/` converts the rest."""
