# Starts with or without a GPU. Settings go in a file named .env beside this one:
#   CONTAINER_RUNTIME=nvidia   hands the host's GPUs to the container (needs the NVIDIA Container Toolkit)
#   PUBLISH_ON=0.0.0.0         opens port 8000 to the network, in plain HTTP
#   JULEI_...                  any setting of docs/configuration.md but the host, port and data directory
services:
  julei:
    build:
      context: .
      args:
        CUDA_EXTRA: ${CUDA_EXTRA:-cuda12}
    # Reserving a GPU would keep the service from starting on a host that has none.
    runtime: ${CONTAINER_RUNTIME:-runc}
    env_file:
      - path: .env
        required: false
    environment:
      NVIDIA_VISIBLE_DEVICES: ${NVIDIA_VISIBLE_DEVICES:-all}
      NVIDIA_DRIVER_CAPABILITIES: compute,utility
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:8000:8000
    volumes:
      - julei:/var/lib/julei
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  julei:
