# Values for Airflow's own Helm chart. Headwater's docs/kubernetes.md has the steps.
airflowVersion: 3.3.1
images:
  airflow:
    repository: headwater-airflow # the target `airflow` of deploy/Dockerfile, which has the DAGs and the plugin
    tag: "1"

# A worker only plans, starts a pod and waits for it. A pod for each of Airflow's own tasks would double the wait.
executor: CeleryExecutor
allowPodLaunching: true

# The Secret has the connections and the profile's variables. The steps' pods get the same one.
extraEnvFrom: |
  - secretRef:
      name: headwater
env:
  - {name: HEADWATER_PROFILE, value: kubernetes}
  # A new Airflow has no connections. This one stands for the credentials of the pod's own service account.
  - {name: AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT, value: "google-cloud-platform://"}
  - {name: AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION, value: "False"}

# A task whose pool is missing never starts.
migrateDatabaseJob:
  args: [bash, -c, "airflow db migrate && airflow pools import /opt/airflow/pools.json"]
