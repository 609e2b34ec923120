# Three nodes on one machine, with a third of Fashion-MNIST each. From the root of the checkout:
#   RUMOR_KEY=$(cat cluster.key) docker compose -f deploy/container/compose.yaml up
name: rumor

x-node: &node
  image: rumor
  pull_policy: never
  environment:
    RUMOR_KEY: ${RUMOR_KEY:?make a key with rumor keygen}
    RUMOR_SEED: a:7600
    RUMOR_DATA: fashion-mnist
    RUMOR_EPOCHS: ${RUMOR_EPOCHS:-10}
    RUMOR_WAIT_FOR: "3"
    RUMOR_THREADS: "1"
  # Compose cannot tell a crash from a refusal, so the retries are counted.
  restart: on-failure:3
  stop_grace_period: 5m
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  a:
    <<: *node
    command: run --name a --shard 0/3 --http 0.0.0.0:7680
    ports: ["127.0.0.1:7680:7680"]
    volumes: ["a:/state"]
  b:
    <<: *node
    command: run --name b --shard 1/3
    volumes: ["b:/state"]
  c:
    <<: *node
    command: run --name c --shard 2/3
    volumes: ["c:/state"]

volumes:
  a:
  b:
  c:
