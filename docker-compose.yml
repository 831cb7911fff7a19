# Postgres, the API and workers: `docker compose up --scale worker=3`. Read docs/docker.md first:
# the workers get the Docker socket, and with it root on this machine.

x-longhaul: &longhaul
  build:
    context: .
    args: [BUILD_IMAGE, RUNTIME_IMAGE]
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]

x-daemon: &daemon
  <<: *longhaul
  init: true
  restart: unless-stopped
  # Longer than `worker.drain_timeout`.
  stop_grace_period: 75s
  depends_on:
    postgres: { condition: service_healthy }

x-database: &database
  LONGHAUL_DATABASE_URL: postgres://longhaul@postgres/longhaul
  PGPASSFILE: /secrets/pgpass

services:
  # Makes up the database's password, once.
  secrets:
    <<: *longhaul
    network_mode: none
    healthcheck: { disable: true }
    working_dir: /var/lib/longhaul
    entrypoint:
      - sh
      - -ec
      - |
        test ! -s pgpass || exit 0
        umask 077
        od -An -N24 -tx1 /dev/urandom | tr -d ' \n' > postgres-password
        echo "*:*:*:longhaul:$$(cat postgres-password)" > pgpass
        sync postgres-password pgpass
    volumes:
      - secrets:/var/lib/longhaul

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    # Each daemon takes up to 14 connections.
    command: [postgres, -c, max_connections=300]
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: longhaul
      POSTGRES_PASSWORD_FILE: /secrets/postgres-password
    healthcheck:
      test: [CMD, pg_isready, --quiet, --host, 127.0.0.1, --username, longhaul]
      interval: 2s
      start_period: 1m
    depends_on:
      secrets: { condition: service_completed_successfully }
    volumes:
      - postgres:/var/lib/postgresql/data
      - secrets:/secrets:ro

  api:
    <<: *daemon
    command: [serve, --role, api]
    environment:
      <<: *database
      # Without it, one is made up: `docker compose exec api cat /var/lib/longhaul/admin-token`.
      LONGHAUL_ADMIN_TOKEN:
    ports:
      - 127.0.0.1:${API_PORT:-7373}:7373
    volumes:
      - api:/var/lib/longhaul
      - secrets:/secrets:ro
      - ${SETTINGS_FILE:-./config/compose.toml}:/etc/longhaul/config.toml:ro

  worker:
    <<: *daemon
    # The socket's group differs from machine to machine. Root joins it, and then becomes `longhaul`.
    user: "0"
    cap_add: [SETUID, SETGID, KILL]
    entrypoint:
      - sh
      - -c
      - exec setpriv --reuid longhaul --regid longhaul --groups "$$(stat -c %g /var/run/docker.sock)" longhaul "$$@"
      - sh
    command: [serve, --role, worker]
    environment:
      <<: *database
      HOME: /home/longhaul
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
      DEEPSEEK_API_KEY:
      DASHSCOPE_API_KEY:
    volumes:
      # Shared, so that any worker can take over the running commands of another.
      - work:/var/lib/longhaul
      - secrets:/secrets:ro
      - ${SETTINGS_FILE:-./config/compose.toml}:/etc/longhaul/config.toml:ro
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

volumes:
  api:
  postgres:
  secrets:
  work:
