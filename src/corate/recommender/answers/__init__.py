"""Each question's answer, as a table with ids and titles."""
