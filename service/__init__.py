"""The server: HTTP routes, the job queue and its workers."""
