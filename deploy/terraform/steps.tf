resource "google_cloud_run_v2_job" "step" {
  name                = "headwater-step"
  location            = var.region
  deletion_protection = false
  launch_stage        = var.disk_gigabytes > 0 ? "BETA" : "GA" # as disks are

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

      # Without a disk, /tmp is memory. Exports, spills and Parquet files are written there.
      dynamic "volumes" {
        for_each = var.disk_gigabytes > 0 ? ["temporary"] : []
        content {
          name = volumes.value
          empty_dir {
            medium     = "DISK"
            size_limit = "${var.disk_gigabytes}Gi"
          }
        }
      }

      containers {
        image = "us-docker.pkg.dev/cloudrun/container/job" # until the first deploy
        resources {
          limits = { cpu = "2", memory = "4Gi" }
        }
        dynamic "volume_mounts" {
          for_each = var.disk_gigabytes > 0 ? ["temporary"] : []
          content {
            name       = volume_mounts.value
            mount_path = "/tmp"
          }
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
    ignore_changes = [template[0].template[0].containers[0].image, client, client_version, launch_stage]
  }
  depends_on = [google_secret_manager_secret_iam_member.connection, google_secret_manager_secret_version.placeholder]
}
