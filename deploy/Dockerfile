# One image for the scheduler, the workers and the job. From the repository's root:
#   docker build -f deploy/Dockerfile -t mtl:local .
FROM python:3.11-slim-bookworm

WORKDIR /usr/src/mtl
COPY pyproject.toml README.md ./
COPY mtl mtl
# The versions are those of pyproject.toml.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[s3]"
COPY configs/scheduled.toml /etc/mtl/

# Any user id can write these, so the image also runs as the owner of a mounted folder.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /tmp
CMD ["mtl", "run", "/etc/mtl/scheduled.toml", "--json"]
