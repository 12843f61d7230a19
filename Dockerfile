FROM python:3.11.13-slim-bookworm

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home cardwatch \
    && install --directory --owner cardwatch --mode 700 /var/lib/cardwatch

COPY pyproject.toml constraints.txt README.md /opt/cardwatch/
COPY stream /opt/cardwatch/stream
RUN pip install --no-cache-dir --constraint /opt/cardwatch/constraints.txt /opt/cardwatch

USER 10001
WORKDIR /var/lib/cardwatch
CMD ["cardwatch", "worker"]
