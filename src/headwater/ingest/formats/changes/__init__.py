"""Reads the change events of Debezium and Datastream."""
