pipeline:
  name: nulls
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: sparse.csv
      schema:
        - { name: order_id, type: int }
        - { name: customer_id, type: int }
        - { name: region, type: string }
        - { name: status, type: string }
        - { name: order_date, type: nullable(date) }
        - { name: qty, type: nullable(int) }
        - { name: unit_price, type: nullable(decimal), scale: 2 }
        - { name: sku, type: string }
        - { name: note, type: string }
  - type: transform
    name: step
    input: rows
    config:
      cxl: |
        emit total = unit_price * qty
        emit units = qty ?? 0
        emit year = order_date.year()
  - type: sink
    name: result
    input: step
    config:
      type: csv
      path: out/result.csv
      include_unmapped: false
      mapping: [order_id, order_date, total, units, year]
