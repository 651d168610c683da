"""Which code each release was built by, and which checkout may release other code."""
