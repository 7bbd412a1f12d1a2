"""What is asked: the options, checked once, and the request that a list is made from."""
