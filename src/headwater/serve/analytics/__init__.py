"""The optional engine that has copies of gold and of the marts."""
