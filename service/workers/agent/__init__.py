"""In the process that starts a host's workers: `julei worker`, or the server for its own host."""
