pipeline:
  name: xml_out
nodes:
  - type: source
    name: orders
    config:
      name: orders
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
    input: orders
    config:
      name: result
      type: xml
      path: out/result.xml
