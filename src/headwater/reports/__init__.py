"""What Headwater can say about a project: its status, its history, what is late, and its mistakes."""
