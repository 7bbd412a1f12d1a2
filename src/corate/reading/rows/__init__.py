"""From a long table's rows to events."""
