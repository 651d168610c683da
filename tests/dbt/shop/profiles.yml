shop:
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('HEADWATER_DUCKDB') }}"
      schema: dbt
