# Broker, server and one agent on one machine.
# docs/guides/deployment.md has the steps for a first start.
name: wheeltap

x-hardened: &hardened
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates, which Docker's default does not

services:
  mosquitto:
    <<: *hardened
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    ports: ["8883:8883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ../mosquitto/queues.conf:/etc/mosquitto/conf.d/queues.conf:ro
      - ../mosquitto/listener.conf:/etc/mosquitto/conf.d/listener.conf:ro
      - ../mosquitto/access:/etc/mosquitto/access:ro
      - ./secrets:/etc/mosquitto/secrets:ro
      - broker:/mosquitto/data

  server:
    <<: *hardened
    image: wheeltap-server
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile, target: server }
    environment:
      WHEELTAP_PUBLIC_NAME: localhost server ${PUBLIC_NAME:-}
    ports: ["7461:7461", "127.0.0.1:7460:7460"]
    volumes: ["server:/data"]
    tmpfs: ["/tmp"]
    shm_size: 512m # Ray's object store
    stop_grace_period: 30s

  edge:
    <<: *hardened
    image: wheeltap-edge
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile, target: edge }
    environment:
      WHEELTAP_SERVER: server:7461
      WHEELTAP_TOKEN: ${TOKEN:-}
      WHEELTAP_BROKER: mqtts://mosquitto
      WHEELTAP_BROKER_CA: /etc/wheeltap/broker.crt
      WHEELTAP_BROKER_USER: wheeltap
      WHEELTAP_BROKER_PASSWORD: ${BROKER_PASSWORD:?put it in .env}
    volumes:
      - ./secrets/broker.crt:/etc/wheeltap/broker.crt:ro
      - edge:/data
    tmpfs: ["/tmp"]

volumes:
  broker:
  server:
  edge:
