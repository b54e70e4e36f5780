# The machine that .ci/run expects: Debian 12, the CUDA toolkit and micromamba.
# NVIDIA's own images are Ubuntu, which has no Chromium for the dashboard's tests.
FROM debian:12

COPY --from=nvidia/cuda:13.0.1-devel-ubuntu22.04 /usr/local/cuda-13.0 /usr/local/cuda
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/micromamba
ENV CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH

# .ci/run installs all other packages. The checkout belongs to another user than the container's.
RUN echo /usr/local/cuda/lib64 >/etc/ld.so.conf.d/cuda.conf && ldconfig && \
    apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates git && \
    git config --system safe.directory '*'
