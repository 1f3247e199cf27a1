# Needs Compose 2.24 or newer. Starts with or without a GPU. Settings go in a file named .env beside this one:
#   CONTAINER_RUNTIME=nvidia   hands the host's GPUs to the container (needs the NVIDIA Container Toolkit)
#   PUBLISH_ON=0.0.0.0         opens port 8000 to the network, in plain HTTP
#   JULEI_...                  any setting of docs/configuration.md but the host, port and data directory
# For the profile `cluster`, which adds PostgreSQL and separate workers, start from deploy/cluster.env.
# Under Podman, hand over the GPUs with deploy/cdi.yml.
x-gpus: &gpus
  NVIDIA_VISIBLE_DEVICES: ${NVIDIA_VISIBLE_DEVICES:-all}
  NVIDIA_DRIVER_CAPABILITIES: compute,utility

x-julei: &julei
  build:
    context: .
    args:
      CUDA_EXTRA: ${CUDA_EXTRA:-cuda12}
  # Reserving a GPU would keep the service from starting on a host that has none.
  # Empty means the engine's default, as Podman may have no runc.
  runtime: ${CONTAINER_RUNTIME:-}
  env_file:
    - path: .env
      required: false
  volumes:
    - julei:/var/lib/julei
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  julei:
    <<: *julei
    environment: *gpus
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:8000:8000
    depends_on:
      postgres:
        condition: service_healthy
        required: false

  worker:
    <<: *julei
    profiles: [cluster]
    command: [julei, worker]
    environment:
      <<: *gpus
      JULEI_WORKERS: ${CPU_WORKERS:-1}
      JULEI_DEVICE: auto
      # Workers never open the database.
      JULEI_DATABASE_URL: ""
      POSTGRES_PASSWORD: ""
    # The image's check is for a server. The server's own turns healthy once a worker has joined.
    healthcheck:
      disable: true
    depends_on: [julei]

  postgres:
    image: docker.io/library/postgres:15
    profiles: [cluster]
    environment:
      POSTGRES_USER: julei
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new database answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, julei]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  julei:
  postgres:
