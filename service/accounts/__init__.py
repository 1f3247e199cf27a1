"""Users, their tokens, and the folders that they may import from."""
