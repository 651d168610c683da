# Checks and tests each pull request. With the variables of Headwater's docs/changing.md, it also shows what the
# change would do in production.
name: pull-request

on: pull_request

concurrency:
  group: pull-request-${{ github.event.number }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - &checkout
        uses: actions/checkout@v4
        with: {persist-credentials: false}
      - &python
        uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - &headwater
        run: pip install "${HEADWATER_SOURCE:?set this repository variable to a git URL}" --requirement requirements.txt
        env:
          HEADWATER_SOURCE: ${{ vars.HEADWATER_SOURCE }}
      - name: Check and test
        run: |
          headwater check
          headwater test

  # The comment has rows of production's tables, so a public repository never gets one.
  preview:
    needs: check
    if: vars.PREVIEW_RUNNER && github.event.repository.private && !github.event.pull_request.head.repo.fork
    environment: preview
    runs-on: ${{ vars.PREVIEW_RUNNER }}
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    env: &env
      HEADWATER_PROFILE: gcp
      HEADWATER_GCP_PROJECT: ${{ vars.HEADWATER_GCP_PROJECT }}
      HEADWATER_GCP_REGION: ${{ vars.HEADWATER_GCP_REGION }}
      HEADWATER_BUCKET: ${{ vars.HEADWATER_BUCKET }}
    steps:
      - *checkout
      - *python
      - *headwater
      - &google
        uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.PREVIEW_IDENTITY_PROVIDER }}
          service_account: headwater-previewer@${{ vars.HEADWATER_GCP_PROJECT }}.iam.gserviceaccount.com
      - name: Preview
        run: headwater preview --format markdown > preview.md
        env:
          AIRFLOW_CONN_HEADWATER_WAREHOUSE: ${{ secrets.READ_ONLY_WAREHOUSE }}
          AIRFLOW_CONN_HEADWATER_LEDGER: ${{ secrets.READ_ONLY_LEDGER }}
      - name: Comment
        if: ${{ !cancelled() }}
        run: |
          [ -s preview.md ] || echo "### Preview: it could not be made. The job's log says why." > preview.md
          gh pr comment "$NUMBER" --body-file preview.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}

  cloud:
    needs: check
    if: vars.PREVIEW_IDENTITY_PROVIDER && !github.event.pull_request.head.repo.fork
    environment: preview
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    env: *env
    steps:
      - *checkout
      - *python
      - *headwater
      - *google
      - name: Reach BigQuery
        run: headwater check --dry-run
      - uses: hashicorp/setup-terraform@v3
        with: {terraform_wrapper: false}
      # Against the state, and not the live resources, so that it needs no right but to read the state.
      - name: Terraform's plan
        working-directory: deploy/terraform
        run: |
          printf '%s\n' "$VARIABLES" > pull-request.auto.tfvars
          printf 'terraform {\n  backend "gcs" {}\n}\n' > backend_override.tf
          terraform init -input=false -lock=false -backend-config="bucket=$STATE_BUCKET"
          terraform plan -input=false -lock=false -refresh=false -no-color
        env:
          VARIABLES: ${{ vars.TERRAFORM_VARIABLES }}
          STATE_BUCKET: ${{ vars.TERRAFORM_STATE_BUCKET }}
