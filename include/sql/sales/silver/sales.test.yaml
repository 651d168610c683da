# yaml-language-server: $schema=../../../../schemas/test.json
a sale's amount is its price times its quantity, to the cent:
  given:
    bronze.sales:
      - {product: Halal dates, price: 10.99, quantity: 3}
      - {product: Halal lamb, price: 1234567.89, quantity: 100}
  expect:
    - {product: Halal dates, amount: 32.97}
    - {product: Halal lamb, amount: 123456789.00}

two identical rows are two sales:
  given:
    bronze.sales:
      - {_file: sales/may.csv, _line: 2, product: Halal tea, price: 12, quantity: 1}
      - {_file: sales/may.csv, _line: 3, product: Halal tea, price: 12, quantity: 1}
  expect:
    - {file_name: sales/may.csv, line_number: 2, amount: 12}
    - {file_name: sales/may.csv, line_number: 3, amount: 12}
