_compose:
  name: tariff
  inputs:
    stays:
      required: true
      schema:
        - { name: boat, type: string }
        - { name: berth, type: string }
        - { name: nights, type: int }
  outputs: { out: charged }
  config_schema:
    least_nights: { type: int, default: 1, range: [1, 7], description: A shorter stay pays for this many. }
  resources_schema:
    rates: { kind: file, required: true, description: The price of a night in each kind of berth. }
nodes:
  - type: source
    name: rates
    config:
      type: csv
      resource: rates
      schema:
        - { name: berth, type: string }
        - { name: price, type: decimal }
  - type: combine
    name: charged
    input: { stay: stays, rate: rates }
    config:
      where: stay.berth == rate.berth
      cxl: |
        emit boat = stay.boat
        emit nights = stay.nights
        emit due = rate.price * stay.nights.max($config.least_nights)
