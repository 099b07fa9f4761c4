# From the top of the checkout:  docker build -f docker/Dockerfile -t lineo .
FROM python:3.12-slim

# rasterio's wheel needs libexpat.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY backend /source/backend
COPY processes /source/processes
COPY openapi /source/openapi
COPY examples /source/examples
RUN pip install --no-cache-dir /source && rm -r /source

RUN useradd --create-home lineo && install -d -o lineo -m 700 /var/lib/lineo
USER lineo

ENV LINEO_HOME=/var/lib/lineo LINEO_HOST=0.0.0.0 LINEO_PORT=8000
VOLUME /var/lib/lineo
EXPOSE 8000
ENTRYPOINT ["lineo"]
CMD ["serve", "/data"]
