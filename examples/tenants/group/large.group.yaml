# Large marinas give a rebate on long stays, and none of them may charge for less than two nights.
group:
  name: large
  targets: { pipelines: [billing] }
  match: berths >= 200
overrides:
  - { op: add, composition: rebate, alias: long_stay, after: priced }
config:
  priced.least_nights: { value: 2, fixed: true }
