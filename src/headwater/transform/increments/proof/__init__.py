"""Reads from a query's SQL which input rows a row of its result can depend on."""
