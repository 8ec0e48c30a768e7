# Prints the traffic of each day and shop in the lake.
pipeline:
  name: traffic

nodes:
  - type: source
    name: lake
    config:
      type: parquet
      glob: lake/**/*.parquet
      partition_by: [day, site]
      on_unmapped: drop
      schema:
        - { name: day, type: date }
        - { name: site, type: string }
        - { name: visitor, type: string }

  - type: aggregate
    name: traffic
    input: lake
    config:
      scope: all
      group_by: [day, site]
      cxl: |
        emit views = count(*)
        emit visitors = count_distinct(visitor)

  - { type: sink, name: shown, input: traffic, config: { type: console, options: { format: csv } } }
