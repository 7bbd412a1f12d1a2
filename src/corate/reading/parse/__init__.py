"""One column's cells as ids, numbers or times."""
