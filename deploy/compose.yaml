# MTL_DATA=/srv/mtl MTL_USER="$(id -u):$(id -g)" docker compose -f deploy/compose.yaml run --rm job
name: mtl

x-mtl: &mtl
  image: mtl:local
  pull_policy: never
  user: ${MTL_USER:-10001:10001}
  init: true
  cap_drop: [ALL]

x-data: &data
  - ${MTL_DATA:?set MTL_DATA to the folder that holds input/}:/srv/mtl

services:
  # Whoever reaches the scheduler can run code on the workers, so no port is published.
  scheduler:
    <<: *mtl
    command: [dask, scheduler, --host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    restart: unless-stopped

  worker:
    <<: *mtl
    command:
      [dask, worker, "tcp://scheduler:8786", --nthreads, "2", --memory-limit, 4GiB,
       --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    volumes: *data
    depends_on: [scheduler]
    restart: unless-stopped
    deploy:
      replicas: 2
      resources:
        limits: {cpus: "2", memory: 4G}

  job:
    <<: *mtl
    command: [mtl, run, /etc/mtl/scheduled.toml, --scheduler, "tcp://scheduler:8786", --json]
    volumes: *data
    configs:
      - {source: job, target: /etc/mtl/scheduled.toml}
    depends_on: [worker]

configs:
  job:
    file: ../configs/scheduled.toml

networks:
  default:
    internal: true  # remove this to reach S3
