# Hands the host's GPUs to the containers through CDI, which is NVIDIA's route under Podman:
#   podman compose -f docker-compose.yml -f deploy/cdi.yml up -d
x-gpus: &gpus
  devices:
    - nvidia.com/gpu=${CDI_GPU:-all}

services:
  julei: *gpus
  worker: *gpus
