"""The durable queue: admitting jobs, dispatching them and serving their records."""
