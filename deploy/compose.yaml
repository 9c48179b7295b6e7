# A broker that sees no member's key, and two hosts that each see only their own invitation.
# RATINGS is the full path of a folder that holds a rating table, and perhaps its titles.
name: gossipknn

x-container: &container
  image: gossipknn
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-member: &member
  <<: *container
  environment:
    GOSSIPKNN_BROKER: /run/own.invitation
  depends_on:
    broker: { condition: service_healthy }

x-invitation: &invitation
  type: volume
  source: network
  target: /run/own.invitation
  read_only: true

x-ratings: &ratings
  type: bind
  source: ${RATINGS:?set RATINGS to the folder of a rating table}
  target: /ratings
  read_only: true

x-host: &host
  <<: *member
  restart: unless-stopped
  stop_grace_period: 30s

services:
  invite:
    <<: *container
    build: { context: .., dockerfile: deploy/Dockerfile }
    entrypoint: [sh, -ec]
    command:
      - gossipknn invite /data/network operator --operator --address broker;
        gossipknn invite /data/network host-0 host-1
    volumes: ["network:/data"]

  broker:
    <<: *container
    command: broker /data
    restart: unless-stopped
    volumes:
      - { type: volume, source: network, target: /data, volume: { subpath: network/for-broker } }
    depends_on:
      invite: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8883))"]
      interval: 5s

  host-0:
    <<: *host
    command: node /ratings --shard 0/2
    volumes:
      - { <<: *invitation, volume: { subpath: network/invitations/host-0.invitation } }
      - *ratings
      - kernels:/cache

  host-1:
    <<: *host
    command: node /ratings --shard 1/2
    volumes:
      - { <<: *invitation, volume: { subpath: network/invitations/host-1.invitation } }
      - *ratings
      - kernels:/cache

  ask:
    <<: *member
    profiles: [ask]
    volumes:
      - { <<: *invitation, volume: { subpath: network/invitations/operator.invitation } }
      - kernels:/cache

volumes:
  network:
  kernels:
