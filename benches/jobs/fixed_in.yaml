pipeline:
  name: fixed_in
nodes:
  - type: source
    name: rows
    config:
      type: fixed_width
      path: orders.dat
      schema:
        - { name: order_id, type: int, width: 10 }
        - { name: customer_id, type: int, width: 8 }
        - { name: status, type: string, width: 10 }
        - { name: order_date, type: date, width: 10 }
        - { name: qty, type: int, width: 4 }
        - { name: unit_price, type: decimal, scale: 2, width: 10 }
        - { name: sku, type: string, width: 12 }
  - type: sink
    name: result
    input: rows
    config:
      type: csv
      path: out/result.csv
