tests:
  - name: bad rows are set aside, and the others load
    given:
      readings: { file: inbox/2031-04-01.csv }
      meters: { file: meters.csv }
    expect:
      billing: [{ meter: M-1001 }, { meter: M-1003 }, { meter: M-1005 }, { meter: M-1006 }]
    dead_letters:
      - { row: 2, field: kwh, category: type_coercion_failure }
      - { row: 4, node: plausible, field: kwh }

  - name: a reading from tomorrow is set aside
    vars: { day: 2031-05-01 }
    given:
      readings: [{ meter: M-1, read_on: 2031-05-01 }, { meter: M-1, read_on: 2031-05-02 }]
      meters: [{ meter: M-1 }]
    expect:
      billing: [{ read_on: 2031-05-01 }]
    dead_letters: [{ row: 2, field: read_on }]

  - name: two readings of one meter and day stop the load
    given:
      readings: [{ meter: M-1, kwh: 263 }, { meter: M-1, kwh: 236 }]
      meters: [{ meter: M-1 }]
    fails: E425

  - name: an unknown meter stops the load
    given:
      readings: [{ meter: M-2 }]
      meters: [{ meter: M-1 }]
    fails: E425

  - name: so does an empty file
    fails: E425
