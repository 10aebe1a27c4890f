# Build it with `make image`.
ARG BASE=python:3.11-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY stream_nb stream_nb
RUN python -m venv /opt/stream-nb \
    && /opt/stream-nb/bin/pip install --no-cache-dir --constraint requirements.lock ".[fast,s3]"

FROM $BASE
COPY --from=build /opt/stream-nb /opt/stream-nb
RUN useradd --uid 10001 --no-create-home stream-nb && install -d -o 10001 /data
# The compiled loops are kept beside the models, so that only the first start compiles them.
ENV PATH=/opt/stream-nb/bin:$PATH NUMBA_CACHE_DIR=/data/compiled
# A writer to S3 keeps its journal here, so it must outlast the container.
ENV XDG_STATE_HOME=/data/state
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# It needs a command that listens on port 8000: `serve`, or `learn --http`.
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
ENTRYPOINT ["stream-nb"]
CMD ["serve", "--model", "model", "--http", "0.0.0.0:8000"]
