pipeline:
  name: strings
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
  - type: transform
    name: step
    input: rows
    config:
      cxl: |
        filter note.matches("^[a-z ,]+ ref")
        emit ref = note.capture("ref ([0-9]+)", 1)
        emit code = sku.replace("SKU-", "").lower()
        emit label = region.left(3) + "/" + status
        emit at_desk = note.contains("desk")
  - type: sink
    name: result
    input: step
    config:
      type: csv
      path: out/result.csv
      include_unmapped: false
      mapping: [order_id, ref, code, label, at_desk]
