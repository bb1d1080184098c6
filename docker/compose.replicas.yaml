# docker compose -f compose.yaml -f docker/compose.replicas.yaml up
services:
  permprune:
    ports: !reset []
    deploy:
      replicas: ${PERMPRUNE_REPLICAS:-2}

  nginx:
    image: nginxinc/nginx-unprivileged:stable-alpine
    ports:
      - "127.0.0.1:${PERMPRUNE_PORT:-8000}:8080"
    volumes:
      - ./docker/nginx.conf:/etc/nginx/nginx.conf:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/ready"]
      interval: 10s
    restart: unless-stopped
    stop_grace_period: 11m
    depends_on:
      permprune:
        condition: service_healthy
        restart: true # nginx looks the replicas up only when it starts

  gp:
    environment:
      PERMPRUNE_URL: http://nginx:8080
    depends_on:
      nginx:
        condition: service_healthy
