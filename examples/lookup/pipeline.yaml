# A courier's scan feed, joined to the list of depots and totalled by day. Scans that do not fit are set aside.
pipeline:
  name: scans_by_depot

error_handling:
  strategy: continue
  dlq: { path: rejected.csv }

nodes:
  - type: source
    name: scans
    config:
      type: json
      path: scans.ndjson
      options: { format: ndjson }
      schema:
        - { name: parcel, type: string }
        - { name: depot, type: string }
        - { name: at, type: date_time }
        - { name: grams, type: int }

  - type: source
    name: depots
    config:
      type: csv
      path: depots.csv
      schema:
        - { name: code, type: string }
        - { name: town, type: string }

  - type: combine
    name: located
    input: { s: scans, d: depots }
    config:
      where: s.depot == d.code
      cxl: |
        emit town = d.town ?? "unknown depot " + s.depot
        emit day = s.at.to_date()
        emit grams = s.grams

  - type: aggregate
    name: daily
    input: located
    config:
      group_by: [day, town]
      cxl: |
        emit parcels = count(*)
        emit kilograms = sum(grams) / 1000d

  - type: sink
    name: report
    input: daily
    config: { type: csv, path: scans-by-depot.csv, sort_order: [day, town] }
