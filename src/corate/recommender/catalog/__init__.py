"""Items as people name them: by id, by title, by typed text or by a condition."""
