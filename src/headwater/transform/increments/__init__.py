"""Builds only those rows of a model that a change in its inputs can reach, as far as the model's SQL proves.

First the SQL is read, which needs no data and is remembered. `proof/prove.py` follows each column of the result down to
the tables, and gives the `Dependencies`. Whatever it cannot follow has no bound, so nothing is assumed.

Then each build takes three steps:

1. `changes.py` takes the changed input rows along their `routes.py` to values and days of the result.
2. `parts.py` gathers those into a few parts.
3. `narrowing.py` cuts each input down to the rows that a part can depend on, and the model's own SELECT runs on those.
"""
