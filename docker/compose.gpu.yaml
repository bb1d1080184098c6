# docker compose -f compose.yaml -f docker/compose.gpu.yaml up --build
services:
  permprune:
    build:
      target: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
