# Two servers on PostgreSQL, in place of one on SQLite. Needs Compose 2.24.4 or later:
#   docker compose -f docker-compose.yml -f docker-compose.replicas.yml up

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-database: &database
  FOGSIEVE_DATABASE_URL: postgresql://fogsieve@postgres/fogsieve
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?put a password of your choice in .env}

services:
  postgres:
    <<: *service
    image: postgres:17.7
    environment:
      POSTGRES_USER: fogsieve
      POSTGRES_PASSWORD: *password
    shm_size: 256m
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fogsieve]
      interval: 5s
      start_period: 2m
    volumes:
      - postgres:/var/lib/postgresql/data

  # The name `server` resolves to every replica, for the node, Prometheus and the balancer alike.
  server:
    deploy:
      replicas: 2
    environment:
      <<: *database
      FOGSIEVE_DATA: /tmp/data
    ports: !reset []
    volumes: !override
      - invite:/invite
    depends_on:
      postgres: {condition: service_healthy}

  # Replicas can't share a published port, and a join token holds one address.
  balancer:
    <<: *service
    image: haproxy:3.2.25
    cap_drop: [ALL]
    stop_signal: SIGTERM # the image's own signal waits for every node to hang up
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8080"]
      interval: 5s
    ports:
      - ${FOGSIEVE_REST_HOST:-127.0.0.1}:${FOGSIEVE_SERVER_PORT:-8080}:8080
      - ${FOGSIEVE_GRPC_HOST:-127.0.0.1}:${FOGSIEVE_GRPC_PORT:-50051}:50051
    volumes:
      - ./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on:
      server: {condition: service_healthy}

  migrate:
    profiles: [migrate]
    image: fogsieve-full
    pull_policy: never
    command: [migrate, --data, /data]
    environment: *database
    volumes:
      - server:/data
    depends_on:
      postgres: {condition: service_healthy}

volumes:
  postgres:
