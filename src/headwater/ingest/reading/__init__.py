"""The one reader of every source: a file in, typed rows out, each with the rules that it breaks."""
