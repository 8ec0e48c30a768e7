_compose:
  name: rebate
  inputs:
    bills:
      required: true
      schema:
        - { name: nights, type: int }
        - { name: due, type: decimal }
  outputs: { out: reduced }
  config_schema:
    percent: { type: int, default: 10, range: [0, 50] }
nodes:
  - type: transform
    name: reduced
    input: bills
    config:
      cxl: emit due = if nights >= 7 then (due * (100 - $config.percent) / 100).round(2) else due
