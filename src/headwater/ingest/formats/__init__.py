"""Opens a file of any format as a grid of cells. `any_file.py` chooses the reader."""
