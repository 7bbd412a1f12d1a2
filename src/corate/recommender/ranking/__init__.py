"""The steps from a request to a ranked list: the model's scores, the rules, and the best rows."""
