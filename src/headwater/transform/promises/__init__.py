"""Whether a model's `incremental` is true: from its SQL where that can tell, and else from its rows."""
