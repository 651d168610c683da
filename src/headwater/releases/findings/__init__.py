"""What a table's checks have found in a release: the doubts that wait for a person, and the rows that failed."""
