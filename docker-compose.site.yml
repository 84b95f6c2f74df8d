# A node alone, at a remote site. The first start needs FOGSIEVE_JOIN, from `fogsieve invite`.

services:
  node:
    image: fogsieve-fog
    pull_policy: never
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: fog
      args:
        TORCH_BACKEND: ${TORCH_BACKEND:-cpu}
        BACKBONE: ${FOGSIEVE_BACKBONE:-default}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: /tmp
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    stop_grace_period: 30s
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}
    environment:
      FOGSIEVE_REST_HOST: ${FOGSIEVE_REST_HOST:-127.0.0.1}
      SSL_CERT_FILE: ${FOGSIEVE_AUTHORITY:+/authority}
      # Passed on only when set.
      FOGSIEVE_API_KEY:
      FOGSIEVE_JOIN:
      FOGSIEVE_ADDRESS:
      FOGSIEVE_DISK_BUDGET:
      FOGSIEVE_DAILY_BUDGET:
      FOGSIEVE_MQTT:
      FOGSIEVE_WEBHOOK:
      FOGSIEVE_SEND_PICTURES:
    ports:
      - ${FOGSIEVE_REST_HOST:-127.0.0.1}:${FOGSIEVE_PORT:-8000}:8000
    volumes:
      - node:/data
    configs: [authority]
    extra_hosts: ["host.docker.internal:host-gateway"] # for a broker or a camera on this machine

configs:
  authority:
    file: ${FOGSIEVE_AUTHORITY:-/dev/null}

volumes:
  node:
