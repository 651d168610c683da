"""`headwater add` and `headwater import-dbt`, which write a project's files from what a team already has."""
