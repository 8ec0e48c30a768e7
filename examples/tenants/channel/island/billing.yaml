# Day visitors pay here too.
channel: { target: billing }
overrides:
  - { op: set, target: stays, field: config.path, value: stays/island.csv }
  - { op: bypass, target: overnight }
