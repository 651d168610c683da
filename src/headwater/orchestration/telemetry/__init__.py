"""What a task tells the outside about itself: its log, its metrics and its OpenLineage events."""
