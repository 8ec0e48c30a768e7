pipeline:
  name: nested_json
nodes:
  - type: source
    name: rows
    config:
      type: json
      path: nested.ndjson
      options: { format: ndjson }
      schema:
        - { name: order_id, type: int }
        - { name: customer.id, type: int }
        - { name: customer.address.region, type: string }
        - { name: item.sku, type: string }
        - { name: item.qty, type: int }
        - { name: note, type: string }
  - type: sink
    name: result
    input: rows
    config:
      type: csv
      path: out/result.csv
