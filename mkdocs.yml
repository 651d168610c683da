site_name: Headwater
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [manual/site.py]
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - Start: [index.md, tutorial.md, concepts.md, commands.md, from-dbt.md, inventory.md]
  - Load data: [adding.md, sources.md, typed-files.md, remote-sources.md, changing-data.md, warehouse-tables.md]
  - Build models: [models.md, changing.md, branches.md, building-in-part.md, portable-sql.md, teams.md, dbt.md, dataform.md]
  - Serve: [publications.md, own-tasks.md]
  - Operate: [runbook.md, releases.md, operating.md, alerts.md, dashboard.md, lineage.md, personal-data.md]
  - Deploy: [integrations.md, choosing-a-warehouse.md, gcp.md, bigquery.md, kubernetes.md, trino.md, cost.md, performance.md]
  - The stock example: [stock-indices.md, market-data.md]
  - Reference: [reference/commands.md, reference/settings.md, reference/states.md, changelog.md, upgrading.md, development.md]
