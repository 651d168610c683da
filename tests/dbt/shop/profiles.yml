shop:
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('HEADWATER_DUCKDB') }}"
      schema: dbt
    postgres:
      type: postgres
      host: "{{ env_var('PGHOST') }}"
      port: "{{ env_var('PGPORT') | int }}"
      user: "{{ env_var('PGUSER') }}"
      password: "{{ env_var('PGPASSWORD') }}"
      dbname: "{{ env_var('PGDATABASE') }}"
      schema: dbt
