# From the top of the repository: docker build -f deploy/Dockerfile -t spinecad .

FROM python:3.11-slim-bookworm AS build
# PyMaxflow has no wheel for arm64, so it is compiled there.
RUN [ "$(uname -m)" = x86_64 ] || { apt-get update && apt-get install -y --no-install-recommends g++; }
RUN python -m venv /opt/spinecad
COPY pyproject.toml README.md LICENSE /src/
# PyPI's torch brings gigabytes of CUDA with it, so the pinned version comes from PyTorch's CPU index.
RUN /opt/spinecad/bin/pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu \
    "$(grep -o 'torch==[0-9.]*' /src/pyproject.toml)"
COPY dicom_node /src/dicom_node
COPY pipeline /src/pipeline
COPY storage /src/storage
RUN /opt/spinecad/bin/pip install --no-cache-dir "/src[postgresql,s3]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home spinecad && install -d -o spinecad -g spinecad -m 0700 /data
COPY --from=build /opt/spinecad /opt/spinecad
# With SPINECAD_IN_CONTAINER, `serve` refuses to start until `host` says where to listen.
ENV PATH=/opt/spinecad/bin:$PATH SPINECAD_DATA=/data SPINECAD_IN_CONTAINER=1
USER 10001
VOLUME /data
EXPOSE 11112 11180
# With web.certificate the port speaks HTTPS, under a name that is not 127.0.0.1.
HEALTHCHECK --start-period=30s CMD for scheme in http https; do \
    python -c "import ssl, urllib.request as u; u.urlopen('$scheme://127.0.0.1:11180/healthz', context=ssl._create_unverified_context())" \
    && exit 0; done; exit 1
ENTRYPOINT ["spinecad"]
CMD ["serve"]
