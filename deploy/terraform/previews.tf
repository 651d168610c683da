# Lets one repository's pull requests read this project, and no more. Nothing here is made unless var.previews is set.
locals {
  previews_count = var.previews == null ? 0 : 1
}

resource "google_service_account" "previewer" {
  count      = local.previews_count
  account_id = "headwater-previewer"
  depends_on = [google_project_service.api]
}

# A pool of its own: whoever is in the deployer's may deploy.
resource "google_iam_workload_identity_pool" "previews" {
  count                     = local.previews_count
  workload_identity_pool_id = "headwater-previews"
  depends_on                = [google_project_service.api]
}

resource "google_iam_workload_identity_pool_provider" "previews" {
  count                              = local.previews_count
  workload_identity_pool_id          = google_iam_workload_identity_pool.previews[0].workload_identity_pool_id
  workload_identity_pool_provider_id = "github"
  attribute_mapping                  = { "google.subject" = "assertion.sub" }
  attribute_condition                = "assertion.repository == '${var.previews.repository}' && assertion.environment == 'preview'"
  oidc {
    issuer_uri = "https://token.actions.githubusercontent.com"
  }
}

resource "google_service_account_iam_member" "github_is_the_previewer" {
  count              = local.previews_count
  service_account_id = google_service_account.previewer[0].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.previews[0].name}/*"
}

# The provider has this project pay for its calls, so even a plan needs serviceUsageConsumer.
resource "google_project_iam_member" "previewer" {
  for_each = toset(var.previews == null ? [] : ["bigquery.jobUser", "datastore.viewer", "serviceusage.serviceUsageConsumer"])
  project  = var.project
  role     = "roles/${each.key}"
  member   = google_service_account.previewer[0].member
}

resource "google_bigquery_dataset_iam_member" "previewer" {
  for_each   = { for name, dataset in google_bigquery_dataset.layer : name => dataset if var.previews != null }
  dataset_id = each.value.dataset_id
  role       = "roles/bigquery.dataViewer"
  member     = google_service_account.previewer[0].member
}

resource "google_storage_bucket_iam_member" "previewer" {
  for_each = var.previews == null ? {} : { data = google_storage_bucket.data.name, state = var.previews.state_bucket }
  bucket   = each.value
  role     = "roles/storage.objectViewer"
  member   = google_service_account.previewer[0].member
}

output "preview_identity_provider" {
  value = one(google_iam_workload_identity_pool_provider.previews[*].name)
}
