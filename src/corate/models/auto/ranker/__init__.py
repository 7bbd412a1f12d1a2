"""The ranker of one question, and how it is trained."""
