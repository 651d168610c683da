"""Branches: named overlays on a profile, in which a developer's edits are built. A preview is one that is not kept.

A branch starts from a copy of the profile's ledger, and *borrows* the stored tables which that names. The usual steps
then run on it. So they find only the edits to be stale, and write to the branch's own ledger, tables and stage.

Read base.py, catching_up.py and opening.py first.
"""
