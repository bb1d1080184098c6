# Build from the repository's root: docker build -f docker/Dockerfile --target cpu .
# Only this stage has a compiler. Installing finds the kernels that it built.
FROM python:3.11 AS kernels
WORKDIR /src
COPY . .
RUN pip install -c constraints.txt numpy
RUN PYTHONPATH=core:gpu:native python -m permprune_native.build

FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PERMPRUNE_HOST=0.0.0.0 PERMPRUNE_PORT=8000
RUN useradd --create-home --uid 10001 permprune
WORKDIR /src
COPY --from=kernels /src .
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "docker/healthcheck.py"]
ENTRYPOINT ["permprune"]
CMD ["serve"]

# The CUDA libraries come as wheels. The NVIDIA Container Toolkit adds the driver.
FROM base AS cuda
RUN pip install -c constraints.txt ".[cuda]"
ENV PERMPRUNE_BACKEND=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

FROM base AS cpu
RUN pip install -c constraints.txt .
ENV PERMPRUNE_BACKEND=cpu
USER 10001
