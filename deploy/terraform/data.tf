resource "google_storage_bucket" "data" {
  name                        = "${var.project}-headwater"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  depends_on                  = [google_project_service.api]
}

resource "google_bigquery_dataset" "layer" {
  for_each   = toset(local.datasets)
  dataset_id = "headwater_${each.key}"
  location   = var.region
  labels     = { app = "headwater" }
  depends_on = [google_project_service.api]
}

# The receiver remembers what it has handled in a database of its own, so it needs no right to write what is served.
resource "google_firestore_database" "database" {
  for_each                = toset(["main", "receiver"])
  name                    = each.key
  location_id             = var.region
  type                    = "FIRESTORE_NATIVE"
  delete_protection_state = "DELETE_PROTECTION_ENABLED"
  depends_on              = [google_project_service.api]
}

# Each item of a list gets an index entry, which no reader uses, and which counts towards the size of a commit.
resource "google_firestore_field" "unindexed" {
  for_each   = var.unindexed_fields
  database   = google_firestore_database.database["main"].name
  collection = split(".", each.key)[0]
  field      = split(".", each.key)[1]
  index_config {}
}

resource "google_firebaserules_ruleset" "readers" {
  source {
    files {
      name    = "firestore.rules"
      content = file("${path.module}/firestore.rules")
    }
  }
  depends_on = [google_firestore_database.database]
  lifecycle {
    create_before_destroy = true
  }
}

resource "google_firebaserules_release" "readers" {
  name         = "cloud.firestore/${google_firestore_database.database["main"].name}"
  ruleset_name = "projects/${var.project}/rulesets/${google_firebaserules_ruleset.readers.name}"
}

# Composer's secrets backend finds each by this name, and the job gets it as a variable.
resource "google_secret_manager_secret" "connection" {
  for_each  = setunion([local.database_connection], var.connections)
  secret_id = "airflow-connections-${each.key}"
  replication {
    auto {}
  }
  depends_on = [google_project_service.api]
}

# A job cannot be made on a secret with no version. Add the real one with gcloud, which keeps it out of the state.
resource "google_secret_manager_secret_version" "placeholder" {
  for_each    = google_secret_manager_secret.connection
  secret      = each.value.id
  secret_data = "not set"
}

moved {
  from = google_secret_manager_secret.warehouse
  to   = google_secret_manager_secret.connection["headwater_warehouse"]
}

moved {
  from = google_secret_manager_secret_version.placeholder
  to   = google_secret_manager_secret_version.placeholder["headwater_warehouse"]
}

resource "google_artifact_registry_repository" "images" {
  repository_id = "headwater"
  location      = var.region
  format        = "DOCKER"
  depends_on    = [google_project_service.api]
}
