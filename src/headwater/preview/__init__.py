"""`headwater preview`: the next run, made in a branch that is then thrown away."""
