pipeline:
  name: floats
nodes:
  - type: source
    name: rows
    config:
      type: csv
      path: readings.csv
      schema:
        - { name: id, type: int }
        - { name: taken, type: date_time }
        - { name: volts, type: float }
        - { name: amps, type: float }
        - { name: celsius, type: float }
  - type: transform
    name: step
    input: rows
    config:
      cxl: |
        filter celsius > 5.0
        emit watts = volts * amps
        emit hour = taken.hour()
  - type: sink
    name: result
    input: step
    config:
      type: csv
      path: out/result.csv
