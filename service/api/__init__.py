"""All of HTTP: the routes, the page, and the checks, errors and paging that they share."""
