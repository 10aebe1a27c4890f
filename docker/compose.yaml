# Kafka, a producer of example payments, and a learner that answers each on another topic.
#
#   export STREAM_NB_TOKEN=$(openssl rand -hex 16)
#   docker compose -f docker/compose.yaml up --build
#
# The page is at http://127.0.0.1:8000/, and asks for the token.
name: stream-nb

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.3.0
    restart: unless-stopped
    environment:
      CLUSTER_ID: c3RyZWFtLW5iLWRlbW8tMQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: "3"
      # One broker cannot hold the usual three copies.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      # It is ready once the input topic exists.
      test:
        - CMD-SHELL
        - >-
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server localhost:9092
          --create --if-not-exists --topic payments
      interval: 30s
      timeout: 30s
      start_period: 120s

  producer:
    <<: *image
    entrypoint: [python, /example/produce.py]
    command: ["kafka:9092", payments]
    init: true
    volumes:
      - ./produce.py:/example/produce.py:ro
    healthcheck:
      disable: true
    depends_on:
      kafka: { condition: service_healthy }

  learner:
    <<: *image
    command:
      - learn
      - kafka://kafka:9092/payments
      - --config=/configs/payments.toml
      - --model=payments
      - --output=kafka://kafka:9092/payment-predictions
      - --rejected=kafka://kafka:9092/payment-rejects
      - --http=0.0.0.0:8000
    environment:
      STREAM_NB_TOKEN: ${STREAM_NB_TOKEN:?set it to a secret, which the page will ask for}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - models:/data
      - ../configs:/configs:ro
    stop_grace_period: 60s
    depends_on:
      kafka: { condition: service_healthy }

volumes:
  kafka:
  models:
