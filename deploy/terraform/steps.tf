resource "google_cloud_run_v2_job" "step" {
  name                = "headwater-step"
  location            = var.region
  deletion_protection = false

  template {
    template {
      service_account = google_service_account.account["step"].email
      max_retries     = 0 # Airflow retries, and each of its tries must be one execution
      timeout         = "1800s"

      vpc_access {
        egress = "PRIVATE_RANGES_ONLY"
        network_interfaces {
          network    = var.network
          subnetwork = var.subnetwork
        }
      }

      containers {
        image = "us-docker.pkg.dev/cloudrun/container/job" # until the first deploy
        resources {
          limits = { cpu = "2", memory = "4Gi" }
        }
        dynamic "env" {
          for_each = {
            HEADWATER_GCP_PROJECT = var.project
            HEADWATER_GCP_REGION  = var.region
            HEADWATER_BUCKET      = google_storage_bucket.data.name
          }
          content {
            name  = env.key
            value = env.value
          }
        }
        env {
          # For a command that a person runs in the job. A task names the archive of its own DAG's files.
          name  = "HEADWATER_PROJECT_FILES"
          value = "gs://${google_storage_bucket.data.name}/stage/projects/deployed.zip"
        }
        dynamic "env" {
          for_each = google_secret_manager_secret.connection
          content {
            name = "AIRFLOW_CONN_${upper(env.key)}"
            value_source {
              secret_key_ref {
                secret  = env.value.secret_id
                version = "latest"
              }
            }
          }
        }
      }
    }
  }

  lifecycle {
    ignore_changes = [template[0].template[0].containers[0].image, client, client_version]
  }
  depends_on = [google_secret_manager_secret_iam_member.connection, google_secret_manager_secret_version.placeholder]
}
