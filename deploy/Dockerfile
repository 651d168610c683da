# From the project's folder:
#   headwater bundle
#   docker build -f deploy/Dockerfile --target step .
FROM python:3.12-slim AS base
COPY deploy/requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt && useradd --create-home headwater
COPY build/bundle/headwater /app/headwater
RUN python -m compileall -q /app/headwater
ENV PYTHONPATH=/app PYTHONUNBUFFERED=1
USER headwater

FROM base AS receiver
COPY deploy/receiver /app/receiver
WORKDIR /app/receiver
ENTRYPOINT ["functions-framework", "--target=main", "--signature-type=cloudevent"]

# It fetches the project's files when it starts, so an edit needs no new image.
FROM base AS step
ENTRYPOINT ["python", "-m", "headwater"]
