"""Decides which files of the inbox are new deliveries."""
