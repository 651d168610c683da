"""Runs tasks, here or as jobs, and sends their alerts."""
