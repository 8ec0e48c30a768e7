pipeline: { name: nightly }
nodes:
  - type: source
    name: crates
    config: { type: csv, glob: in/*.csv, incremental: true, schema: [{ name: id, type: int }] }
  - type: source
    name: events
    config:
      type: database
      url: "sqlite:app.db"
      table: events
      incremental: { cursor: day }
      schema:
        - { name: id, type: int }
        - { name: day, type: string }
        - { name: kg, type: float }
        - { name: note, type: { nullable: string } }
        - { name: tag, type: bytes }
  - type: sink
    name: new_crates
    input: crates
    config: { type: csv, path: "crates_{increment}.csv" }
  - type: sink
    name: new_events
    input: events
    config: { type: csv, path: "events_{increment}.csv", exclude: [day, kg, note, tag] }
