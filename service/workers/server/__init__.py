"""In the server: the Dask scheduler, and its handles on hosts and workers."""
