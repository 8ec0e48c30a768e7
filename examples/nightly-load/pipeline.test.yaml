tests:
  - name: a delete becomes a tombstone with its time
    given:
      changes:
        - { op: U, id: 7, changed_at: 2031-04-01T08:00:00Z, credit_limit: 900 }
        - { op: D, id: 8, changed_at: 2031-04-01T11:00:00+02:00 }
    expect:
      table:
        - { id: 7, deleted: false, credit_limit: 900.00 }
        - { id: 8, deleted: true, credit_limit: null, changed_at: 2031-04-01T09:00:00Z }

  - name: the receipt counts the changes of a file
    given:
      changes: { file: drop/customers-2031-04-03.csv }
    expect:
      receipt: [{ file: customers-2031-04-03.csv, changes: 3, deletes: 1 }]
