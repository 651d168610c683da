"""A data-aware platform on Apache Airflow 3."""

__version__ = "0.3.0"
