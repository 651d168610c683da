"""`headwater test`: a model, run on the rows of its test file, with no warehouse."""
