"""Starts work on Google Cloud from an Airflow worker, and deploys to Composer."""
