"""A data-aware platform on Apache Airflow 3."""

__version__ = "0.2.0"
