"""Why each row is in its list."""
