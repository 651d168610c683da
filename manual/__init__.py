"""Writes the reference pages of the manual, and adapts its pages for MkDocs."""
