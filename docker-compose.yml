# Ogive on Postgres and Redis. Needs Compose 2.24 or later. docs/operation.md has the steps.
name: ogive

x-ogive: &ogive
  build: .
  init: true
  restart: unless-stopped
  # Any other OGIVE_* setting goes into this file too, beside the passwords.
  env_file: [{ path: .env, required: false }]
  environment:
    OGIVE_DATABASE_URL: "postgresql://ogive:${POSTGRES_PASSWORD:?put one in .env}@postgres:5432/ogive"
    OGIVE_BROKER_URL: "redis://:${REDIS_PASSWORD:?put one in .env}@redis:6379/0"
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  api:
    <<: *ogive
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    # On loopback, for a proxy on this machine that adds TLS.
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health/ready', timeout=4)
      interval: 10s
      timeout: 5s
      start_period: 30s

  # More of them: docker compose up -d --scale worker=4
  worker:
    <<: *ogive
    command: [worker, --alive-file, /tmp/alive]
    healthcheck:
      test: [CMD-SHELL, find /tmp/alive -mmin -1 | grep -q .]
      interval: 10s
      # A first start on another processor model compiles the engine.
      start_period: 5m

  migrate:
    <<: *ogive
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ogive
      POSTGRES_DB: ogive
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?put one in .env}"
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, where the image's temporary first-start server does not listen.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ogive]
      interval: 5s
      start_period: 30s

  # It holds nothing that must last, so it saves nothing.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put one in .env}"]
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD:?put one in .env}"
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

volumes:
  postgres:
