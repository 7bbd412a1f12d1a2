"""A live recommender behind HTTP: the store of posted ratings, refits, the API and the page."""
