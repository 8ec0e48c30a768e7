pipeline:
  name: xml_in
nodes:
  - type: source
    name: rows
    config:
      type: xml
      path: orders.xml
      options: { record_path: orders/order }
      schema:
        - { name: id, source_name: "@id", type: int }
        - { name: region, type: string }
        - { name: date, type: date }
        - { name: qty, type: int }
        - { name: price, type: decimal, scale: 2 }
        - { name: sku, type: string }
  - type: sink
    name: result
    input: rows
    config:
      type: csv
      path: out/result.csv
