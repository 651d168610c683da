"""One file for each type of source. Each gets what is new, and copies it to the stage."""
