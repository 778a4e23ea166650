# The gateway, with NATS and PostgreSQL. docs/deployment.md says how to make the four secrets.
services:
  gateway:
    build: .
    environment:
      TOOLGATE_ADMIN_TOKEN: ${TOOLGATE_ADMIN_TOKEN:?see docs/deployment.md}
      TOOLGATE_MASTER_KEY: ${TOOLGATE_MASTER_KEY:?see docs/deployment.md}
      TOOLGATE_NATS_URL: nats://toolgate:${NATS_PASSWORD:?see docs/deployment.md}@nats:4222
      TOOLGATE_DATABASE_URL: postgres://toolgate:${POSTGRES_PASSWORD:?see docs/deployment.md}@postgres:5432/toolgate
      TOOLGATE_PUBLIC_URL: ${TOOLGATE_PUBLIC_URL:-http://127.0.0.1:7420}
    ports:
      - 127.0.0.1:7420:7420
    volumes:
      - gateway:/data
    # The image has the health check, and an init.
    depends_on:
      nats:
        condition: service_healthy
      # Calls do not wait for the database.
      postgres:
        condition: service_started
    # Longer than the call timeout, so that calls in flight end before the gateway does.
    stop_grace_period: 360s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  nats:
    image: nats:2.12-alpine
    init: true
    command: [nats-server, --config, /etc/nats/toolgate.conf]
    environment:
      # NATS reads a variable as it does its file, where a bare word that starts with a digit is a number.
      QUOTED_PASSWORD: '"${NATS_PASSWORD:?see docs/deployment.md}"'
    volumes:
      - ./examples/nats.conf:/etc/nats/toolgate.conf:ro
      - nats:/data
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 5m
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    init: true
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deployment.md}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolgate]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  gateway:
  nats:
  postgres:
