"""The dashboard: one page, inside Airflow's UI or as a file."""
