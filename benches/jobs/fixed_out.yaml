pipeline:
  name: fixed_out
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: orders.csv
      schema:
        - { name: order_id, type: int }
        - { name: customer_id, type: int }
        - { name: region, type: string }
        - { name: status, type: string }
        - { name: order_date, type: date }
        - { name: qty, type: int }
        - { name: unit_price, type: decimal, scale: 2 }
        - { name: sku, type: string }
        - { name: note, type: string }
  - type: sink
    name: result
    input: rows
    config:
      type: fixed_width
      path: out/result.dat
      exclude: [region, note]
      schema:
        - { name: order_id, type: int, width: 10 }
        - { name: customer_id, type: int, width: 8 }
        - { name: status, type: string, width: 10 }
        - { name: order_date, type: date, width: 8 }
        - { name: qty, type: int, width: 4 }
        - { name: unit_price, type: decimal, scale: 2, width: 10 }
        - { name: sku, type: string, width: 12 }
