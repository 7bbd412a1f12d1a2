"""Item-to-item tables that are counted from the order of events."""
