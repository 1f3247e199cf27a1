"""`julei serve`: the process, the FastAPI application and the container's health check."""
