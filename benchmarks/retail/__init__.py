"""An ordinary pipeline with plain models and no settings: a shop's orders, beside dbt and SQLMesh."""
