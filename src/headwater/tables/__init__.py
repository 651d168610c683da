"""Row-versioned tables on any engine: how they are stored, compared and checked."""
