pipeline:
  name: moving_average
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
  - type: transform
    name: averaged
    input: orders
    config:
      analytic_window: { group_by: [region], sort_by: [order_date, order_id], frame: { preceding: 999 } }
      cxl: |
        emit order_id = order_id
        emit usual_qty = $window.avg(qty)
  - type: sink
    name: result
    input: averaged
    config:
      name: result
      type: csv
      path: out/result.csv
      include_unmapped: false
