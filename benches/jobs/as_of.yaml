pipeline:
  name: as_of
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
  - type: source
    name: prices
    config:
      name: prices
      type: csv
      path: prices.csv
      schema:
        - { name: sku, type: string }
        - { name: since, type: date }
        - { name: list_price, type: decimal, scale: 2 }
  - type: combine
    name: priced
    input: { o: orders, p: prices }
    config:
      where: o.sku == p.sku and p.since <= o.order_date
      order_by: [{ field: p.since, order: desc }]
      cxl: |
        emit order_id = o.order_id
        emit since = p.since
        emit list_price = p.list_price
  - type: sink
    name: result
    input: priced
    config:
      name: result
      type: csv
      path: out/result.csv
