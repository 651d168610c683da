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

# Airflow itself, for its Helm chart. Composer needs no such image.
FROM apache/airflow:3.3.1-python3.12 AS airflow
COPY deploy/requirements.txt /tmp/of_steps.txt
COPY requirements.txt /tmp/
# Airflow plans what a pod builds, so both must translate SQL with the same sqlglot.
RUN pip install --no-cache-dir "apache-airflow==$AIRFLOW_VERSION" "apache-airflow-providers-cncf-kubernetes>=12.1" \
    --requirement /tmp/requirements.txt "$(grep ^sqlglot== /tmp/of_steps.txt)"
COPY build/bundle/headwater /opt/airflow/dags/headwater
COPY build/bundle/headwater_project /opt/airflow/dags/headwater_project
COPY build/bundle/headwater_plugin /opt/airflow/plugins/headwater_plugin
COPY build/bundle/pools.json /opt/airflow/

# It fetches the project's files when it starts, so an edit needs no new image.
FROM base AS step
# For a dbt project in pods, add: --build-arg DBT="dbt-core dbt-bigquery"
ARG DBT=""
RUN if [ -n "$DBT" ]; then python -m venv ~/dbt && ~/dbt/bin/pip install --no-cache-dir $DBT; fi
ENV PATH=$PATH:/home/headwater/dbt/bin
ENTRYPOINT ["python", "-m", "headwater"]
