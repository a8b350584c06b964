"""How objects come in, by any route: into the inbox at once, and from there into the store and its index."""
