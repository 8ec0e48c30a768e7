pipeline:
  name: wide
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: wide.csv
      schema: wide.schema.yaml
  - type: transform
    name: step
    input: rows
    config:
      cxl: |
        filter c1 != "other"
        emit total = c0 + c4
  - type: sink
    name: result
    input: step
    config:
      type: csv
      path: out/result.csv
