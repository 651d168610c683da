# Only roles that cannot be given on one resource are given on the project.
resource "google_project_iam_member" "role" {
  for_each = {
    "bigquery.jobUser"       = "step"
    "run.viewer"             = "composer" # to wait for an execution
    "eventarc.eventReceiver" = "trigger"
  }
  project = var.project
  role    = "roles/${each.key}"
  member  = local.member[each.value]
}

resource "google_project_iam_member" "firestore" {
  for_each = {
    step     = { role = "user", database = "main" }
    composer = { role = "viewer", database = "main" } # `plan` reads the control document
    receiver = { role = "user", database = "receiver" }
  }
  project = var.project
  role    = "roles/datastore.${each.value.role}"
  member  = local.member[each.key]
  condition {
    title      = "only-${each.value.database}"
    expression = "resource.name == \"projects/${var.project}/databases/${each.value.database}\""
  }
}

# This role would let Composer read and write every bucket of the project. The condition leaves it only its own.
resource "google_project_iam_member" "composer_works" {
  project = var.project
  role    = "roles/composer.worker"
  member  = local.member["composer"]
  condition {
    title = "no-bucket-but-its-own"
    expression = join(" || ", [
      "(resource.type != \"storage.googleapis.com/Bucket\" && resource.type != \"storage.googleapis.com/Object\")",
      "resource.name.startsWith(\"projects/_/buckets/${local.composer_bucket_prefix}\")",
    ])
  }
}

resource "google_storage_bucket_iam_member" "reads" {
  for_each = toset(["step", "composer"])
  bucket   = google_storage_bucket.data.name
  role     = "roles/storage.objectViewer"
  member   = local.member[each.key]
}

resource "google_storage_bucket_iam_member" "writes" {
  for_each = toset(["step", "composer"])
  bucket   = google_storage_bucket.data.name
  role     = "roles/storage.objectUser"
  member   = local.member[each.key]
  condition {
    title = "only-the-stage-and-exports"
    expression = join(" || ", [
      for folder in ["stage", "exports"] :
      "resource.name.startsWith(\"projects/_/buckets/${google_storage_bucket.data.name}/objects/${folder}/\")"
    ])
  }
}

moved {
  from = google_storage_bucket_iam_member.step_reads
  to   = google_storage_bucket_iam_member.reads["step"]
}

moved {
  from = google_storage_bucket_iam_member.step_writes
  to   = google_storage_bucket_iam_member.writes["step"]
}

moved {
  from = google_storage_bucket_iam_member.stage["step"]
  to   = google_storage_bucket_iam_member.step_writes
}

resource "google_bigquery_dataset_iam_member" "step" {
  for_each   = google_bigquery_dataset.layer
  dataset_id = each.value.dataset_id
  role       = local.is_all_in_bigquery ? "roles/bigquery.dataOwner" : "roles/bigquery.dataEditor" # an owner can hand grants on
  member     = local.member["step"]
}

# Before a copy's columns change, the step asks whether that would remove a row access policy.
resource "google_project_iam_custom_role" "list_row_policies" {
  role_id     = "headwaterListRowPolicies"
  title       = "List row access policies"
  permissions = ["bigquery.rowAccessPolicies.list"]
}

resource "google_bigquery_dataset_iam_member" "step_lists_row_policies" {
  for_each   = google_bigquery_dataset.layer
  dataset_id = each.value.dataset_id
  role       = google_project_iam_custom_role.list_row_policies.name
  member     = local.member["step"]
}

# `plan` and the watch list the copies, and read which release each is from. In a BigQuery warehouse, the workers also
# apply releases, drop what a failed run has left, run dbt and copy the metrics.
resource "google_bigquery_dataset_iam_member" "composer" {
  for_each   = google_bigquery_dataset.layer
  dataset_id = each.value.dataset_id
  role       = local.is_all_in_bigquery ? "roles/bigquery.dataOwner" : "roles/bigquery.dataViewer"
  member     = local.member["composer"]
}

resource "google_project_iam_member" "composer_starts_jobs" {
  count   = local.is_all_in_bigquery ? 1 : 0
  project = var.project
  role    = "roles/bigquery.jobUser"
  member  = local.member["composer"]
}

resource "google_secret_manager_secret_iam_member" "connection" {
  for_each = {
    for pair in setproduct(["step", "composer"], keys(google_secret_manager_secret.connection)) :
    "${pair[0]} ${pair[1]}" => { account = pair[0], connection = pair[1] }
  }
  secret_id = google_secret_manager_secret.connection[each.value.connection].id
  role      = "roles/secretmanager.secretAccessor"
  member    = local.member[each.value.account]
}

moved {
  from = google_secret_manager_secret_iam_member.warehouse["step"]
  to   = google_secret_manager_secret_iam_member.connection["step headwater_warehouse"]
}

moved {
  from = google_secret_manager_secret_iam_member.warehouse["composer"]
  to   = google_secret_manager_secret_iam_member.connection["composer headwater_warehouse"]
}

# run.invoker may neither pass arguments nor cancel an execution.
resource "google_cloud_run_v2_job_iam_member" "composer" {
  name     = google_cloud_run_v2_job.step.name
  location = var.region
  role     = "roles/run.jobsExecutorWithOverrides"
  member   = local.member["composer"]
}

resource "google_cloud_run_v2_service_iam_member" "trigger" {
  name     = google_cloud_run_v2_service.receiver.name
  location = var.region
  role     = "roles/run.invoker"
  member   = local.member["trigger"]
}
