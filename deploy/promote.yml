# Copy to .github/workflows/. Builds once, deploys to dev and runs it there, then deploys the same images to prod.
# docs/gcp.md lists the variables. There are no keys: each job trades GitHub's token for the deployer's.
name: promote

on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - &python
        uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - &headwater
        run: pip install "$HEADWATER_SOURCE"
        env:
          HEADWATER_SOURCE: ${{ vars.HEADWATER_SOURCE }}
      - run: |
          headwater bundle
          for target in step receiver; do
            docker build -f deploy/Dockerfile --target "$target" --build-arg DBT="$DBT" -t "$target" .
          done
          docker save step receiver -o images.tar
        env:
          DBT: ${{ vars.DBT }} # the smoke run takes a dbt project through the job too
      - uses: actions/upload-artifact@v4
        with: {name: images, path: images.tar, retention-days: 30}

  dev:
    needs: build
    environment: dev
    # Each environment has a group of its own, so that a deploy which waits for approval holds up none to dev.
    concurrency: deploy-dev
    runs-on: ubuntu-latest
    permissions: &permissions
      contents: read
      id-token: write
    env: &env
      HEADWATER_GCP_PROJECT: ${{ vars.HEADWATER_GCP_PROJECT }}
      HEADWATER_GCP_REGION: ${{ vars.HEADWATER_GCP_REGION }}
      HEADWATER_BUCKET: ${{ vars.HEADWATER_BUCKET }}
    steps: &deploy
      - uses: actions/checkout@v4
      - *python
      - *headwater
      - uses: actions/download-artifact@v4
        with: {name: images}
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.IDENTITY_PROVIDER }}
          service_account: headwater-deployer@${{ vars.HEADWATER_GCP_PROJECT }}.iam.gserviceaccount.com
      - uses: google-github-actions/setup-gcloud@v3
      - run: |
          images="$HEADWATER_GCP_REGION-docker.pkg.dev/$HEADWATER_GCP_PROJECT/headwater"
          gcloud auth configure-docker "$HEADWATER_GCP_REGION-docker.pkg.dev" --quiet
          docker load -i images.tar
          for target in step receiver; do
            docker tag "$target" "$images/$target:$GITHUB_SHA"
            docker push "$images/$target:$GITHUB_SHA"
          done
          gcloud run services update headwater-receiver --image "$images/receiver:$GITHUB_SHA" \
            --project "$HEADWATER_GCP_PROJECT" --region "$HEADWATER_GCP_REGION"
          headwater deploy headwater --image "$images/step:$GITHUB_SHA"
      - name: Smoke run
        if: github.job == 'dev'
        run: |
          run_all() {
            gcloud run jobs execute headwater-step --args run,--profile=gcp --wait \
              --project "$HEADWATER_GCP_PROJECT" --region "$HEADWATER_GCP_REGION"
          }
          # Once more, since a scheduled run may have taken a release over.
          run_all || run_all
          gcloud composer environments run headwater dags list-import-errors \
            --project "$HEADWATER_GCP_PROJECT" --location "$HEADWATER_GCP_REGION"

  # Give this environment a required reviewer, and promotion waits for approval.
  prod:
    needs: dev
    environment: prod
    concurrency: deploy-prod
    runs-on: ubuntu-latest
    permissions: *permissions
    env: *env
    steps: *deploy
