"""`headwater inventory`: the graph between the DAGs of any Airflow folder, read without running its code."""
