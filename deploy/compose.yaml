# SQL Server, Google's Firestore emulator and Trino, on loopback. docs/development.md shows how to test against the first two.
# Starting SQL Server accepts Microsoft's licence for the Developer edition.
services:
  sqlserver:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment: &sqlserver
      ACCEPT_EULA: "Y"
      MSSQL_SA_PASSWORD: ${MSSQL_SA_PASSWORD:-} # choose one of 8 or more letters, digits and symbols
      SQLCMDPASSWORD: ${MSSQL_SA_PASSWORD:-}
    ports: ["127.0.0.1:1433:1433"]
    healthcheck:
      test: [CMD, /opt/mssql-tools18/bin/sqlcmd, -C, -U, sa, -Q, select 1]
      interval: 5s
      retries: 24

  create-database:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment: *sqlserver
    depends_on:
      sqlserver: {condition: service_healthy}
    entrypoint: [/opt/mssql-tools18/bin/sqlcmd, -C, -b, -S, sqlserver, -U, sa, -Q]
    command:
      - >-
        if db_id('headwater') is null
        begin create database headwater; exec('alter database headwater set read_committed_snapshot on') end

  firestore:
    image: gcr.io/google.com/cloudsdktool/google-cloud-cli:emulators
    command: [gcloud, emulators, firestore, start, "--host-port=0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]

  # docs/trino.md has the profile for these two.
  trino:
    image: trinodb/trino:434
    ports: ["127.0.0.1:8090:8080"]
    volumes: ["../data/uploads:/uploads:ro", "trino:/data/trino"]
    configs:
      - {source: iceberg, target: /etc/trino/catalog/iceberg.properties}
      - {source: hive, target: /etc/trino/catalog/hive.properties}

  ledger:
    image: postgres:16
    environment: {POSTGRES_PASSWORD: headwater}
    ports: ["127.0.0.1:5442:5432"]
    volumes: ["ledger:/var/lib/postgresql/data"]

configs:
  iceberg:
    content: |
      connector.name=iceberg
      iceberg.catalog.type=TESTING_FILE_METASTORE
      hive.metastore.catalog.dir=file:///data/trino/iceberg
  hive:
    content: |
      connector.name=hive
      hive.metastore=file
      hive.metastore.catalog.dir=file:///data/trino/hive
      hive.allow-drop-table=true

volumes:
  trino:
  ledger:
