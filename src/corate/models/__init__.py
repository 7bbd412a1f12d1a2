"""Models fit, score profiles and list the terms of a score. They know nothing of ids, files or filters."""
