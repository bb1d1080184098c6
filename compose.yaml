# Needs Docker Compose 2.24 or later.
name: permprune

services:
  permprune:
    build: &image
      context: .
      dockerfile: docker/Dockerfile
      target: cpu
    ports:
      - "127.0.0.1:${PERMPRUNE_PORT:-8000}:8000"
    # Other settings, such as PERMPRUNE_MAX_TREES, go in a file called .env beside this one.
    env_file:
      - path: .env
        required: false
    environment:
      PERMPRUNE_HOST: 0.0.0.0
      PERMPRUNE_PORT: "8000"
      PERMPRUNE_API_KEY: ${PERMPRUNE_API_KEY:-}
    init: true
    restart: unless-stopped
    stop_grace_period: 11m # longer than the deadline, so that accepted work finishes
    cap_drop: [ALL]

  # docker compose run --rm gp
  gp:
    profiles: [gp]
    build: *image
    command: [gp, --function, french]
    environment:
      PERMPRUNE_URL: http://permprune:8000
      PERMPRUNE_API_KEY: ${PERMPRUNE_API_KEY:-}
    healthcheck:
      disable: true
    depends_on:
      permprune:
        condition: service_healthy
