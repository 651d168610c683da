# yaml-language-server: $schema=schemas/headwater.json
# Defaults for every rendered DAG.
dags:
  owner: data-platform
  start_date: 2026-01-01
  # Transform and serving DAGs also wake on this cron, to heal failed runs and missed events.
  sweep: "0 * * * *"
  # The DAG watch_freshness alerts on a late source, and on a DAG that is further behind its inputs than max_lag.
  watch: "*/15 * * * *"
  max_lag: 6 hours
  retries: 3
  retry_delay_seconds: 30
  task_timeout_minutes: 30
  run_timeout_minutes: 180

# Where the day begins, for models that read current_date.
timezone: UTC

# Older releases are pruned, unless a kept one was built from them. The stage is kept for good.
retention: {days: 90, releases: 10}

# Where data lives. Choose a profile with --profile or HEADWATER_PROFILE.
# The profile `demo` is built in, and keeps all it has under data/demo/.
profiles:
  local:
    folders:
      inbox: data/inbox
      exports: data/exports
    stage: data/stage
    warehouse: {engine: duckdb, path: data/warehouse.duckdb}
    documents: {engine: sqlite, path: data/documents.sqlite}
    # Alerts go to the log and, with this, to the Slack-compatible webhook that the connection holds.
    # alerts: {connection: headwater_alerts}

  # docs/gcp.md sets this up. The variables differ between dev and prod, and the files stay the same.
  gcp:
    folders:
      inbox: gs://${HEADWATER_BUCKET}/inbox
      exports: gs://${HEADWATER_BUCKET}/exports
    stage: gs://${HEADWATER_BUCKET}/stage
    warehouse: {engine: bigquery, location: "${HEADWATER_GCP_REGION}"}
    ledger: {engine: postgres, connection: headwater_ledger}
    documents: {engine: firestore}
    google: {project: "${HEADWATER_GCP_PROJECT}"}
    cloud_run: {job: headwater-step, region: "${HEADWATER_GCP_REGION}"}
    file_events: {subscription: headwater-inbox}
