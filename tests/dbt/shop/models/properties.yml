sources:
  - name: silver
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
