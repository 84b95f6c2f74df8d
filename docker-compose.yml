# A server, one node that joins it, Prometheus and Grafana. docs/deployment.md lists the variables.

x-service: &service
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-rest: &rest
  FOGSIEVE_REST_HOST: ${FOGSIEVE_REST_HOST:-127.0.0.1}
  FOGSIEVE_API_KEY: ${FOGSIEVE_API_KEY:-}
  FOGSIEVE_ALLOWED_HOSTS: server,fog,0.0.0.0/0 # Prometheus calls each replica by its address
  # For commands run with `docker compose exec`.
  FOGSIEVE_FOG: http://fog:8000
  FOGSIEVE_SERVER: http://server:8080

services:
  server:
    <<: *service
    image: fogsieve-full
    pull_policy: never
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: full
      args:
        TORCH_BACKEND: ${TORCH_BACKEND:-cpu}
    read_only: true
    tmpfs: /tmp
    stop_grace_period: 30s
    environment:
      <<: *rest
      FOGSIEVE_GRPC_HOST: ${FOGSIEVE_GRPC_HOST:-127.0.0.1}
      FOGSIEVE_INVITE_FILE: /invite/token
      FOGSIEVE_INVITE_ADDRESS: server:50051
      # Passed on only when set.
      FOGSIEVE_ADDRESS:
      FOGSIEVE_BACKBONE:
      FOGSIEVE_PROFILE:
      FOGSIEVE_KEEP:
    ports:
      - ${FOGSIEVE_REST_HOST:-127.0.0.1}:${FOGSIEVE_SERVER_PORT:-8080}:8080
      - ${FOGSIEVE_GRPC_HOST:-127.0.0.1}:${FOGSIEVE_GRPC_PORT:-50051}:50051
    volumes:
      - server:/data
      - invite:/invite

  fog:
    <<: *service
    image: fogsieve-fog
    pull_policy: never
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: fog
      args:
        TORCH_BACKEND: ${TORCH_BACKEND:-cpu}
        BACKBONE: ${FOGSIEVE_BACKBONE:-default}
    read_only: true
    tmpfs: /tmp
    stop_grace_period: 30s
    environment:
      <<: *rest
      FOGSIEVE_JOIN_FILE: /invite/token
      FOGSIEVE_REPORT_EVERY: "5" # seconds; this link costs nothing
      SSL_CERT_FILE: ${FOGSIEVE_AUTHORITY:+/authority}
      # Passed on only when set.
      FOGSIEVE_MQTT:
      FOGSIEVE_WEBHOOK:
      FOGSIEVE_SEND_PICTURES:
    ports:
      - ${FOGSIEVE_REST_HOST:-127.0.0.1}:${FOGSIEVE_PORT:-8000}:8000
    volumes:
      - fog:/data
      - invite:/invite:ro
    configs: [authority]
    extra_hosts: ["host.docker.internal:host-gateway"] # for a broker or a camera on this machine
    depends_on:
      server: {condition: service_healthy}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.1
    environment:
      FOGSIEVE_API_KEY: ${FOGSIEVE_API_KEY:-}
    # Prometheus reads secrets from files only.
    entrypoint: [sh, -c, 'printf %s "$$FOGSIEVE_API_KEY" > /tmp/api-key && exec prometheus "$$@"', --]
    command:
      - --config.file=/etc/fogsieve/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --query.lookback-delta=1m # a replaced server's last values linger no longer than this
      - --web.cors.origin=none # by default any web page may read the metrics
    tmpfs: /tmp
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 2m
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./deploy/prometheus:/etc/fogsieve:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.3.5
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 2m
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - ./deploy/grafana/grafana.ini:/etc/grafana/grafana.ini:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

  demo:
    profiles: [demo]
    image: fogsieve-full
    pull_policy: never
    command: [demo, --fog, "http://fog:8000"]
    init: true
    healthcheck: {disable: true}
    environment:
      FOGSIEVE_API_KEY: ${FOGSIEVE_API_KEY:-}
    depends_on:
      fog: {condition: service_healthy}

configs:
  authority:
    file: ${FOGSIEVE_AUTHORITY:-/dev/null}

volumes:
  server:
  fog:
  invite:
  prometheus:
  grafana:
