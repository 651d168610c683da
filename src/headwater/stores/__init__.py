"""What a profile connects to: its folders, its connections, and the errors of Google's clients."""
