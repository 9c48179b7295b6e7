# From the checkout's root: docker build -f deploy/Dockerfile -t gossipknn .

FROM python:3.12-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/gossipknn UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-default-groups --no-install-project
COPY gossipknn gossipknn
RUN uv sync --frozen --no-default-groups --no-editable

FROM python:3.12-slim-bookworm
RUN useradd --uid 10001 --no-create-home gossipknn \
    && install --directory --owner gossipknn --mode 700 /data /cache
COPY --from=build /opt/gossipknn /opt/gossipknn
ENV PATH="/opt/gossipknn/bin:$PATH" XDG_CACHE_HOME=/cache XDG_STATE_HOME=/cache/state
USER 10001
WORKDIR /data
ENTRYPOINT ["gossipknn"]
CMD ["--help"]
