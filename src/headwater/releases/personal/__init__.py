"""What releases know of personal data: where each column came from, and who was erased."""
