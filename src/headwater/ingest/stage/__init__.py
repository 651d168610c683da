"""The stage keeps every delivery as it came, and the log of them."""
