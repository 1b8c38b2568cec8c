# Any image with Python 3.11 or later, pip and venv.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
USER 0
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt .
RUN python3 -m venv --without-pip /opt/ztp-apply \
 && python3 -m pip --python /opt/ztp-apply/bin/python install \
      --no-compile --only-binary :all: --require-hashes --requirement requirements.txt \
 && rm -r /opt/ztp-apply/lib/python3*/site-packages/kubernetes/aio
COPY pyproject.toml README.md job.yaml ./
COPY manifests manifests
COPY ztp_apply ztp_apply
# A read-only root cannot cache bytecode, and without it the start takes six times as long.
RUN python3 -m pip wheel --no-deps --wheel-dir /wheel . \
 && python3 -m pip --python /opt/ztp-apply/bin/python install --no-compile --no-deps /wheel/*.whl \
 && /opt/ztp-apply/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/ztp-apply/lib \
 && chmod -R a+rX /opt/ztp-apply

FROM ${BASE_IMAGE}
ARG VERSION=0.3.0
LABEL org.opencontainers.image.title="ztp-apply" \
      org.opencontainers.image.description="Applies a site's manifests while its OpenShift install is still running" \
      org.opencontainers.image.version="${VERSION}"
USER 0
COPY --from=build /opt/ztp-apply /opt/ztp-apply
# Slim images ship the standard library without bytecode: the import compiles what the Job uses.
# TALM's Job runs /aztp.
RUN PYTHONDONTWRITEBYTECODE= /opt/ztp-apply/bin/python -c "import encodings.idna, ztp_apply.cli, ztp_apply.main" \
 && ln -s /opt/ztp-apply/bin/ztp-apply /aztp \
 && ln -s /opt/ztp-apply/bin/ztp-apply /usr/local/bin/ztp-apply
USER 65532:0
ENTRYPOINT ["/usr/local/bin/ztp-apply"]
