tests:
  - name: payments go out by date, and those of nothing do not
    given:
      payments:
        - { supplier: Late Ltd, account: "00000002", amount: 5.00, due: 2031-03-15 }
        - { supplier: Nobody, account: "00000003", amount: 0 }
        - { supplier: Early & Co, account: "00000001", amount: 7.25, due: 2031-03-01 }
    expect:
      bank:
        - { payee: EARLY & CO, amount: 7.25 }
        - { payee: LATE LTD, amount: 5.00 }

  - name: a short account number stops the run
    given:
      payments: [{ account: "1234", amount: 1.00 }]
    fails: true
