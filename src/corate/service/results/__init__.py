"""What the lists earn: recorded lists, the events credited to them, experiments and exploration."""
