pipeline:
  name: small_files
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      glob: parts/*.csv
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
    name: priced
    input: orders
    config:
      cxl: |
        filter status != "cancelled"
        emit total = unit_price * qty
        emit size = if qty >= 10 then "bulk" else "single"
        emit market = region.upper()
        emit year = order_date.year()
  - type: sink
    name: result
    input: priced
    config:
      name: result
      type: csv
      path: out/result.csv
      include_unmapped: false
      mapping: [order_id, sold_to: customer_id, market, year, sku, size, total, note]
