"""What the stage remembers, so that it outlasts a lost or restored warehouse."""
