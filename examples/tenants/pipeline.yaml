# Bills the berths of a marina. Each marina has a folder under channel/, with only what differs from this file.
#
#   clinker check pipeline.yaml                               every marina
#   clinker channels resolve pipeline.yaml --channel harbour  what applies to one
#   clinker run pipeline.yaml --channel harbour
pipeline:
  name: billing
  vars:
    currency: { type: string, default: EUR }
nodes:
  - type: source
    name: stays
    config:
      type: csv
      path: stays/sample.csv
      schema:
        - { name: boat, type: string }
        - { name: berth, type: string }
        - { name: nights, type: int }
  - type: transform
    name: overnight
    input: stays
    config:
      cxl: filter nights > 0
  - type: composition
    name: priced
    use: parts/tariff.comp.yaml
    input: overnight
    resources: { rates: standard-rates }
  - type: transform
    name: billed
    input: priced
    config:
      cxl: emit currency = $vars.currency
  - type: sink
    name: bills
    input: billed
    config:
      type: csv
      path: "bills{channel:-:}.csv"
