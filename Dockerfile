# One image for the Prefect server, the worker and the proxy, so that their versions agree.
FROM python:3.14.8-slim-bookworm

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --uid 1000 rehearing

# Compose may run it under the id that owns the mounted folder, which has no home here.
ENV HOME=/tmp USER=rehearing PYTHONUNBUFFERED=1
USER 1000
WORKDIR /team
CMD ["rehearing", "--help"]
