# Web logs, which are filed by UTC day, become a Parquet data set that is partitioned by each shop's own day.
# It holds no address, only a keyed hash. A run replaces the days from `first` to `last`, so it can be repeated.
pipeline:
  name: event_lake
  vars:
    first: { type: date, default: 2031-03-30 }
    last: { type: date, default: 2031-03-30 }

nodes:
  - type: source
    name: logs
    config:
      type: json
      glob: logs/*/*.ndjson
      options: { format: ndjson }
      on_unmapped: drop
      schema:
        - { name: utc_day, type: date }
        - { name: id, type: string }
        - { name: at, type: timestamp }
        - { name: site, type: string }
        - { name: ip, source_name: client.ip, type: string }
        - { name: url, type: string }
        - { name: status, type: int }
      # A local day reaches into the UTC days on either side. No other folder is opened.
      partition_by: [utc_day]
      partition_filter: utc_day >= $vars.first.add_days(-1) and utc_day <= $vars.last.add_days(1)

  - type: source
    name: sites
    config:
      type: csv
      path: sites.csv
      schema:
        - { name: site, type: string }
        - { name: zone, type: string }

  - type: combine
    name: local
    input: { e: logs, s: sites }
    config:
      where: e.site == s.site
      on_miss: error
      cxl: |
        let clock = e.at.in_zone(s.zone)
        emit e.* except utc_day, ip, url
        emit day = clock.to_date()
        emit hour = clock.hour()
        emit visitor = e.ip.hmac_sha256($secrets.VISITOR_KEY).left(32)
        emit page = e.url.split_part("?", 0) # A query may hold personal data.

  - type: transform
    name: wanted
    input: local
    config:
      cxl: |
        filter day >= $vars.first and day <= $vars.last
        distinct by id # The log shipper sends a line again when it is in doubt.

  - type: sink
    name: lake
    input: wanted
    config:
      type: parquet
      path: lake/events.parquet
      partition_by: [day, site]
      if_exists: replace_partitions
      sort_order: [at]
      options: { compression: zstd }
