"""`headwater preview`: the next run, made by its own steps on a scratch copy of what it reaches."""
