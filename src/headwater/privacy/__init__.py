"""What is personal, and how it is kept out of logs, alerts, events, pages and comments."""
