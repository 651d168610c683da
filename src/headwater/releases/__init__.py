"""The life of a release: what a run intends, who may write, and the ledger that records it."""
