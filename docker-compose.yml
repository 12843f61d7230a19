# Kafka, two workers, simulated traffic, Prometheus and Grafana: see docs/operations.md.
# `make stack` runs the same commands and settings without Docker, so no two services share a port.

x-cardwatch: &cardwatch
  build: .
  init: true
  cap_drop: [ALL]
  volumes: ["cardwatch:/var/lib/cardwatch"]

x-environment: &environment
  CARDWATCH_BROKERS: kafka:19092
  CARDWATCH_SECRET: ${CARDWATCH_SECRET:-}

x-worker: &worker
  <<: *cardwatch
  # Your own CARDWATCH_SECRET, or else the one that the key service made.
  command:
    - sh
    - -c
    - CARDWATCH_SECRET=$${CARDWATCH_SECRET:-$$(cat /var/lib/cardwatch/key)} exec cardwatch worker
  depends_on:
    kafka: {condition: service_healthy}
    key: {condition: service_completed_successfully}
  healthcheck:
    test:
      - CMD-SHELL
      - python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:$$CARDWATCH_METRICS_PORT/readyz')"
    interval: 5s
    timeout: 5s
    start_period: 180s
  restart: unless-stopped
  stop_grace_period: 15s

services:
  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "4"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "4"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  # Makes the key for card-number tokens, once, in the volume.
  key:
    <<: *cardwatch
    command:
      - sh
      - -c
      - >-
        umask 077 && cd /var/lib/cardwatch &&
        { test -s key || python -c "import secrets; print(secrets.token_hex(32))" > key; }

  worker-1:
    <<: *worker
    environment:
      <<: *environment
      CARDWATCH_METRICS_HOST: 0.0.0.0
      CARDWATCH_METRICS_PORT: "9464"

  worker-2:
    <<: *worker
    environment:
      <<: *environment
      CARDWATCH_METRICS_HOST: 0.0.0.0
      CARDWATCH_METRICS_PORT: "9465"

  traffic:
    <<: *cardwatch
    command:
      - cardwatch
      - simulate
      - --live
      - --customers=5000
      - --days=730
      - --rate=300
      - --resume=/var/lib/cardwatch/traffic
    environment: *environment
    depends_on:
      worker-1: {condition: service_healthy}
      worker-2: {condition: service_healthy}
    healthcheck:
      # It notes its place after each delivery.
      test: [CMD-SHELL, "find /var/lib/cardwatch/traffic -mmin -15 | grep -q ."]
      interval: 10s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./config/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      # Anyone on this machine may look, and nobody can sign in with a password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fraud.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  cardwatch:
  grafana:
  kafka:
  prometheus:
