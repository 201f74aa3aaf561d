# A head and WORKERS worker nodes on one machine. See docs/runbook.md.
name: outsole

x-node: &node
  image: outsole:0.1.0
  init: true
  restart: unless-stopped
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random secret}
    OUTSOLE_METRICS_TOKEN: ${OUTSOLE_METRICS_TOKEN:?set it to another}
    # A path below /data, or s3://BUCKET/PREFIX with the variables below.
    INDEX: ${INDEX:-/data/index}
    WORKERS: ${WORKERS:-2}
    NUMBA_NUM_THREADS: ${CPUS:-2}
    AWS_ENDPOINT_URL:
    AWS_REGION:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # The service comes back with the head.
    command:
      - bash
      - -c
      - |
        until outsole cluster up "$$INDEX" --cluster "$$(hostname -i):6379" --workers "$$WORKERS" \
          --cpus "$$NUMBA_NUM_THREADS" --metrics 0.0.0.0:9464; do sleep 5; done &
        exec ray-node head "$$(hostname -i)" --num-cpus 0 --object-store-memory 1500000000
    volumes:
      - ${DATA:?set it to the folder for indexes and prints}:/data
    ports:
      - 127.0.0.1:9464:9464

  worker:
    <<: *node
    pull_policy: never
    depends_on: [head]
    command:
      - bash
      - -c
      - exec ray-node worker "$$(hostname -i)" head:6379 --num-cpus "$$NUMBA_NUM_THREADS" --object-store-memory 1500000000
    volumes:
      - ${DATA}:/data:ro
    deploy:
      replicas: ${WORKERS:-2}
      resources:
        limits:
          cpus: ${CPUS:-2}
          memory: ${MEMORY:-4gb}
