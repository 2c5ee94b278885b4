# UNTESTED: no Docker engine has built this file. The wheel that it builds and installs is tested.
#
#   docker build -t tailrace .
#   docker run -v tailrace:/data tailrace sync postgres://cdc@db/shop postgres://app@replica/shop

FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
# The toolchain and the compiler's cache outlast the build, so a later one compiles only what has changed.
RUN --mount=type=cache,target=/root/.cache python dev package

# This image has the CA certificates and the time zone data that the wheel takes from the system.
FROM python:3.13-slim
RUN --mount=from=build,source=/source/dist,target=/wheels pip install --no-cache-dir /wheels/*.whl
RUN useradd --uid 10001 --create-home tailrace && install --directory --owner tailrace --group tailrace /data
USER 10001
ENV TAILRACE_DATA=/data
VOLUME /data
ENTRYPOINT ["tailrace"]
CMD ["--help"]
