# One machine. The secrets have no defaults: docs/deployment.md shows how to make the .env that holds them.
name: tillwatch

x-tillwatch: &tillwatch
  build: .
  # Passes on the optional TILLWATCH_* settings.
  env_file: [{path: .env, required: false}]
  environment:
    TILLWATCH_DATABASE_URL: "postgresql://tillwatch:${POSTGRES_PASSWORD:?make one with: openssl rand -hex 32}@postgres/tillwatch"
    TILLWATCH_REDIS_URL: redis://valkey
    TILLWATCH_MASTER_KEYS: "${TILLWATCH_MASTER_KEYS:?make one with: openssl rand -base64 32}"
    TILLWATCH_ADMIN_TOKEN: "${TILLWATCH_ADMIN_TOKEN:?make one with: openssl rand -hex 32}"
    TILLWATCH_PUBLIC_URL: "${TILLWATCH_PUBLIC_URL:?the HTTPS address at which gateways reach the server}"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    valkey: {condition: service_healthy}

services:
  migrate:
    <<: *tillwatch
    command: [migrate]
    restart: "no"
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}

  serve:
    <<: *tillwatch
    # For a TLS proxy on this machine.
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 30s

  worker:
    <<: *tillwatch
    command: [worker]
    # The image's check is the server's. A worker's heartbeat shows in /metrics and in `tillwatch doctor`.
    healthcheck: {disable: true}
    # Two leases: a read under way, and the call that it leads to.
    stop_grace_period: 70s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tillwatch
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?make one with: openssl rand -hex 32}"
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tillwatch]
      interval: 5s
      start_period: 60s
    stop_grace_period: 60s
    restart: unless-stopped

  valkey:
    image: valkey/valkey:8
    # It holds only wake-ups, so nothing is saved.
    command: [valkey-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s
    restart: unless-stopped

volumes:
  postgres:
