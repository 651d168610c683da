# A new file in the inbox wakes the sources that read files, through Airflow's triggerer.
resource "google_pubsub_topic" "inbox" {
  name       = "headwater-inbox"
  depends_on = [google_project_service.api]
}

data "google_storage_project_service_account" "storage" {
  depends_on = [google_project_service.api]
}

resource "google_pubsub_topic_iam_member" "storage" {
  topic  = google_pubsub_topic.inbox.id
  role   = "roles/pubsub.publisher"
  member = data.google_storage_project_service_account.storage.member
}

resource "google_storage_notification" "inbox" {
  bucket             = google_storage_bucket.data.name
  topic              = google_pubsub_topic.inbox.id
  event_types        = ["OBJECT_FINALIZE"]
  object_name_prefix = "inbox/"
  payload_format     = "NONE"
  depends_on         = [google_pubsub_topic_iam_member.storage]
}

resource "google_pubsub_subscription" "inbox" {
  name                       = "headwater-inbox"
  topic                      = google_pubsub_topic.inbox.id
  message_retention_duration = "86400s"
  expiration_policy {
    ttl = "" # or it would be deleted after a month with no reader
  }
}

resource "google_pubsub_subscription_iam_member" "composer" {
  subscription = google_pubsub_subscription.inbox.id
  role         = "roles/pubsub.subscriber"
  member       = local.member["composer"]
}
