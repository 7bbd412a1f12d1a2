"""Items files, and how they join a data set."""
