"""Turns tables into documents, and writes those to a document store."""
