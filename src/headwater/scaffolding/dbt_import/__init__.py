"""Turns a dbt project into native sources, models, checks and tests."""
