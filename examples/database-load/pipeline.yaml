# A stock count, loaded into a table in one transaction. A second run updates the same rows.
# STOCK_DB may name a server instead, as in postgresql://localhost/plant.
pipeline:
  name: stock_load

nodes:
  - type: source
    name: counted
    config:
      type: csv
      path: count.csv
      schema:
        - { name: sku, type: string }
        - { name: shelf, type: string }
        - { name: units, type: int }
        - { name: counted_on, type: date }

  - type: aggregate
    name: stock
    input: counted
    config:
      group_by: [sku]
      cxl: |
        emit units = sum(units)
        emit counted_on = max(counted_on)

  - type: sink
    name: table
    input: stock
    config:
      type: database
      url: "${STOCK_DB:-sqlite:stock.db}"
      table: stock
      primary_keys: [sku]

  - { type: sink, name: shown, input: stock, config: { type: console } }
