"""The Dask cluster, and what runs inside its workers. Workers never open the database."""
