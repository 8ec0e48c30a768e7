# Each night a CRM drops a file of its inserts, updates and deletes. This keeps a table in step with them, in whatever
# order the files arrive. WAREHOUSE_DB may name a server instead, as in postgresql://localhost/warehouse.
pipeline:
  name: customers

nodes:
  - type: source
    name: changes
    config:
      type: csv
      glob: drop/customers-*.csv
      incremental: true
      schema:
        - { name: op, type: string, enum: [I, U, D] }
        - { name: id, type: int }
        - { name: changed_at, type: timestamp }
        - { name: name, type: string }
        - { name: town, type: string }
        - { name: credit_limit, type: nullable(decimal), precision: 12, scale: 2 }

  # A deleted customer stays in the table as a tombstone. If the row went, an older update in a late file would bring it back.
  - type: transform
    name: versions
    input: changes
    config:
      cxl: |
        emit deleted = op == "D"
        emit file = $source.file.file_name()

  - type: sink
    name: table
    input: versions
    config:
      type: database
      url: "${WAREHOUSE_DB:-sqlite:warehouse.db}"
      table: customers
      exclude: [op]
      primary_keys: [id]
      newest_by: changed_at

  - type: aggregate
    name: files
    input: versions
    config:
      scope: all
      group_by: [file]
      cxl: |
        emit changes = count(*)
        emit deletes = count_if(deleted)

  - type: sink
    name: receipt
    input: files
    config: { type: csv, path: "receipts/load-{increment}.csv", create_dirs: true }
