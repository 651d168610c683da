"""The private Airflow of `up` and `demo`, and the client for any Airflow's REST API."""
