FROM docker.io/library/python:3.12-slim

# cuda12 runs on every driver from 525 on. cuda13 is smaller, and needs driver 580 and a card from 2018 on.
# CUDA's libraries come from PyPI, so the host needs only its driver.
ARG CUDA_EXTRA=cuda12

ENV UV_PROJECT_ENVIRONMENT=/opt/julei \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_PYTHON_DOWNLOADS=never
RUN useradd --uid 1000 --create-home --home-dir /var/lib/julei julei

WORKDIR /src
RUN pip install --no-cache-dir uv==0.14.0
# The dependencies come first, so that a change to the code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --extra postgres --extra "$CUDA_EXTRA" --no-install-project
COPY README.md ./
COPY gpu_kernels gpu_kernels
COPY julei julei
COPY service service
RUN uv sync --locked --no-dev --extra postgres --extra "$CUDA_EXTRA" --no-editable

USER 1000
WORKDIR /var/lib/julei
# Datasets, results and compiled kernels all outlive the container.
VOLUME /var/lib/julei
ENV PATH=/opt/julei/bin:$PATH \
    JULEI_DATA_DIR=/var/lib/julei/data \
    XDG_CACHE_HOME=/var/lib/julei/cache \
    JULEI_HOST=0.0.0.0 \
    JULEI_PORT=8000 \
    JULEI_IN_CONTAINER=1

EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=120s \
    CMD ["python", "-m", "service.server.healthcheck"]
CMD ["julei", "serve"]
