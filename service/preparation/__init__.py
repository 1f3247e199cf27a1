"""From a stored dataset to the rows that an algorithm sees."""
