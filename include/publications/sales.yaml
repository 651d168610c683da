# yaml-language-server: $schema=../../schemas/publication.json
description: Publishes the sales totals, under a control document of their own.

collection: sales
id: report

document:
  table: marts.sales_summary
  lists:
    top_products:
      table: marts.sales_products
      fields: [product, quantity, amount]
      order_by: [-amount, product]
      limit: 10

subcollections:
  products: {table: marts.sales_products, id: product, count_as: product}

control: {document: sales}
