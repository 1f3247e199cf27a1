"""In a worker process: running one job or one shard. Workers never open the database."""
