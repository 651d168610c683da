sources:
  - name: silver
    schema: "{{ env_var('HEADWATER_SCHEMA_PREFIX', '') }}silver"
    tables:
      - name: stock
        identifier: items
        columns:
          - name: item
            data_tests:
              - accepted_values:
                  arguments: {values: [apple, pear, plum, kiwi]}

models:
  - name: items
    columns:
      - name: item
        data_tests: [unique]
