"""Results over HTTP: lists with a placement, and the routes that report on them."""
