# From the top of the checkout, with LINEO_DATA, LINEO_PASSWORD and POSTGRES_PASSWORD set:
#   docker compose -f docker/compose.yaml up --build

x-image: &image
  image: lineo
  pull_policy: never  # the first service builds it
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-folders: &folders
  - {type: bind, source: "${LINEO_DATA:?the absolute path of the data folder}", target: /data, read_only: true}
  - home:/var/lib/lineo

x-queue: &queue
  LINEO_DATABASE: postgresql://lineo@postgres:5432/lineo
  PGPASSWORD: ${POSTGRES_PASSWORD:?a password for the database}  # apart from the URL, where it would need escapes
  LINEO_SCHEDULER: tcp://scheduler:8786

services:
  lineo:
    <<: *image
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [serve, /data]
    environment:
      <<: *queue
      LINEO_PASSWORD: ${LINEO_PASSWORD:?a password for admin}
      LINEO_PUBLIC_URL: ${LINEO_PUBLIC_URL:-}
    volumes: *folders
    ports: ["127.0.0.1:8000:8000"]
    networks: [database, cluster]
    stop_grace_period: 30s  # more than --drain
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *image
    command: [worker, /data]
    environment: *queue
    volumes: *folders
    networks: [database, cluster]
    stop_grace_period: 30s
    healthcheck: {disable: true}
    depends_on:
      lineo: {condition: service_healthy}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: lineo
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, lineo]
      interval: 5s
      retries: 20

  # It runs any code for whoever reaches it, so its port is not published.
  scheduler:
    <<: *image
    entrypoint: [dask]
    command: [scheduler, --host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    networks: [cluster]
    healthcheck: {disable: true}

  dask-worker:
    <<: *image
    entrypoint: [dask]
    command: [worker, "tcp://scheduler:8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    volumes: *folders
    networks: [cluster]
    deploy: {replicas: 2}
    healthcheck: {disable: true}
    depends_on: [scheduler]

networks:
  database: {internal: true}
  cluster: {}

volumes:
  home: {}
  database: {}
