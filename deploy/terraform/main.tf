terraform {
  required_version = ">= 1.6"
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }
}

variable "project" {
  type = string
}

variable "region" {
  type        = string
  description = "Must offer Composer, Cloud Run, Firestore and BigQuery, such as europe-west1."
}

variable "warehouse" {
  type        = string
  description = "\"bigquery\", with the ledger on a small server, or \"server\" for all tables on SQL Server or PostgreSQL."
  validation {
    condition     = contains(["bigquery", "server"], var.warehouse)
    error_message = "The warehouse is \"bigquery\" or \"server\"."
  }
}

variable "network" {
  type        = string
  default     = "headwater"
  description = "The VPC from which the database's private address can be reached."
}

variable "subnetwork" {
  type    = string
  default = "headwater"
}

variable "connections" {
  type        = set(string)
  default     = []
  description = "The ids of the Airflow connections beside the database's, such as a webhook's or a source's."
}

variable "unindexed_fields" {
  type        = set(string)
  default     = ["performance.days", "attribution.contributions"]
  description = "The long lists in served documents, each as COLLECTION.FIELD, with the last part of the collection's path."
}

variable "disk_gigabytes" {
  type        = number
  default     = 10
  description = "The disk for a job's temporary files. With 0 there is none, and those files take up its memory."
}

variable "composer_bucket_prefix" {
  type        = string
  default     = null
  description = "How the name of Composer's own bucket begins, if not with the region. \"\" lets Composer use every bucket."
}

variable "github" {
  type        = object({ repository = string, environment = string, composer_bucket = string })
  default     = null
  description = "The owner/name and the GitHub environment whose jobs may deploy here, and the bucket they upload DAGs to."
}

variable "previews" {
  type        = object({ repository = string, state_bucket = string })
  default     = null
  description = "The owner/name whose pull requests may read this project, and the bucket that has this state."
}

provider "google" {
  project = var.project
  region  = var.region
  # The API for Firestore's rules refuses a person's credentials unless a project pays for the call.
  user_project_override = true
  billing_project       = var.project
}

resource "google_project_service" "api" {
  for_each = toset([
    "artifactregistry", "bigquery", "composer", "eventarc", "firebaserules", "firestore", "iam", "iamcredentials",
    "pubsub", "run", "secretmanager", "storage", "sts",
  ])
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_service_account" "account" {
  for_each = {
    step     = "Runs Headwater's steps"
    composer = "Runs Airflow, which starts the steps"
    trigger  = "Carries events from Firestore to the receiver"
    receiver = "Handles publications"
  }
  account_id   = "headwater-${each.key}"
  display_name = each.value
  depends_on   = [google_project_service.api]
}

locals {
  member = { for name, account in google_service_account.account : name => account.member }

  # Composer names its bucket like europe-west1-headwater-1a2b3c4d-bucket.
  composer_bucket_prefix = var.composer_bucket_prefix == null ? "${var.region}-" : var.composer_bucket_prefix

  is_all_in_bigquery = var.warehouse == "bigquery"
  # Beside a server, BigQuery has only copies of gold and of the marts.
  datasets            = concat(["gold", "marts", "pending"], local.is_all_in_bigquery ? ["store", "bronze", "quarantine", "silver", "metrics"] : [])
  database_connection = local.is_all_in_bigquery ? "headwater_ledger" : "headwater_warehouse"
}

output "bucket" {
  value = google_storage_bucket.data.name
}
