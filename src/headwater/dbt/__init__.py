"""A dbt project as a transform unit. dbt is only ever run as a program."""
