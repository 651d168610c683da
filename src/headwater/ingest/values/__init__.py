"""Turns a grid's cells into typed rows, each with the rules that it breaks."""
