"""Reads and converts the stages of earlier formats. A stage is converted when its source next loads."""
