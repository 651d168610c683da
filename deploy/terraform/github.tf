# Lets one environment of one GitHub repository deploy, with no key. Nothing here is made unless var.github is set.
locals {
  github_count = var.github == null ? 0 : 1
}

resource "google_service_account" "deployer" {
  count      = local.github_count
  account_id = "headwater-deployer"
  depends_on = [google_project_service.api]
}

resource "google_iam_workload_identity_pool" "github" {
  count                     = local.github_count
  workload_identity_pool_id = "headwater-github"
  depends_on                = [google_project_service.api]
}

resource "google_iam_workload_identity_pool_provider" "github" {
  count                              = local.github_count
  workload_identity_pool_id          = google_iam_workload_identity_pool.github[0].workload_identity_pool_id
  workload_identity_pool_provider_id = "github"
  attribute_mapping                  = { "google.subject" = "assertion.sub" }
  attribute_condition                = "assertion.repository == '${var.github.repository}' && assertion.environment == '${var.github.environment}'"
  oidc {
    issuer_uri = "https://token.actions.githubusercontent.com"
  }
}

resource "google_service_account_iam_member" "github_is_the_deployer" {
  count              = local.github_count
  service_account_id = google_service_account.deployer[0].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.github[0].name}/*"
}

resource "google_project_iam_member" "deployer" {
  for_each = toset(var.github == null ? [] : ["artifactregistry.writer", "composer.admin", "run.developer"])
  project  = var.project
  role     = "roles/${each.key}"
  member   = google_service_account.deployer[0].member
}

resource "google_storage_bucket_iam_member" "deployer_uploads_dags" {
  for_each = toset(var.github == null ? [] : ["objectAdmin", "legacyBucketReader"])
  bucket   = var.github.composer_bucket
  role     = "roles/storage.${each.key}"
  member   = google_service_account.deployer[0].member
}

resource "google_storage_bucket_iam_member" "deployer_uploads_the_project" {
  count  = local.github_count
  bucket = google_storage_bucket.data.name
  role   = "roles/storage.objectUser"
  member = google_service_account.deployer[0].member
  condition {
    title      = "only-the-projects"
    expression = "resource.name.startsWith(\"projects/_/buckets/${google_storage_bucket.data.name}/objects/stage/projects/\")"
  }
}

# gcloud lists the bucket before it copies.
resource "google_storage_bucket_iam_member" "deployer_lists" {
  count  = local.github_count
  bucket = google_storage_bucket.data.name
  role   = "roles/storage.legacyBucketReader"
  member = google_service_account.deployer[0].member
}

resource "google_service_account_iam_member" "deployer_acts_as" {
  for_each           = toset(var.github == null ? [] : ["step", "receiver", "composer"])
  service_account_id = google_service_account.account[each.key].name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.deployer[0].member
}

output "identity_provider" {
  value = one(google_iam_workload_identity_pool_provider.github[*].name)
}
