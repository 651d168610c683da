"""Writes the files in dags/."""
