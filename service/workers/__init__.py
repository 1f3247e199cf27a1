"""The Dask cluster. Each folder but `common/` holds the code of one kind of process."""
