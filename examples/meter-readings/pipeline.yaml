# A day's meter readings, loaded for billing by a scheduler that passes the day. A bad row is set aside, to be mended
# and replayed. A bad file loads nothing. BILLING_DB may name a server, as in postgresql://localhost/billing.
pipeline:
  name: meter_readings
  vars:
    day: { type: date, default: 2031-04-01 }

error_handling:
  strategy: continue
  dlq:
    path: "rejects/{vars.day}-reasons.csv"
    rejects: { readings: "rejects/{vars.day}.csv" }
    create_dirs: true
    # If a twentieth of a file of 100 rows or more fails, the rest of it is suspect too.
    per_source: { readings: { max_rate: 0.05 } }

nodes:
  - type: source
    name: readings
    config:
      type: csv
      path: "inbox/{vars.day}.csv"
      schema:
        - { name: meter, type: string }
        - { name: read_on, type: date }
        - { name: kwh, type: decimal, scale: 1 }

  - type: source
    name: meters
    config:
      type: csv
      path: meters.csv
      schema: [{ name: meter, type: string }]

  # Rules for one row.
  - type: transform
    name: plausible
    input: readings
    config:
      cxl: emit delivered = $vars.day
      validations:
        - { name: not_negative, field: kwh, check: kwh >= 0, message: a meter cannot run backwards }
        - { name: not_ahead, field: read_on, check: read_on <= $vars.day, message: the date is in the future }

  # The key makes a retry or a replay safe: it adds or corrects rows, and never doubles them.
  - type: sink
    name: billing
    input: plausible
    config:
      type: database
      url: "${BILLING_DB:-sqlite:billing.db}"
      table: readings
      primary_keys: [meter, read_on]
      # Rules for the whole load.
      checks:
        - { name: one_a_day, unique: [meter, read_on] }
        - { name: known_meter, references: { columns: [meter], node: meters } }
        - { name: not_empty, check: count(*) > 0 }
