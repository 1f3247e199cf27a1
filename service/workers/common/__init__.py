"""What the server, the host agents and the workers share: messages, devices and Dask's set-up."""
