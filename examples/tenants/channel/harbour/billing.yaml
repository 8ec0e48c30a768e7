channel: { target: billing }
sources:
  stays:
    options: { delimiter: ";" }
    schema:
      boat: { source_name: vessel }
overrides:
  - { op: set, target: stays, field: config.path, value: stays/harbour.csv }
config:
  long_stay.percent: 15
