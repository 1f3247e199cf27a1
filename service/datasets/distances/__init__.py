"""Uploaded dissimilarity matrices: finding the numbers among the names, then checking and storing them."""
