tests:
  - name: tax is added, and the largest invoice comes first
    given:
      invoices:
        - { invoice: R-1, issued: 2031-03-02, net: 100.00 }
        - { invoice: R-2, issued: 2031-03-31, net: 200.50 }
    expect:
      export:
        - { Invoice: R-2, Due: 2031-04-30, Gross: 238.60 }
        - { Invoice: R-1, Due: 2031-04-01, Gross: 119.00 }

  - name: void invoices and other months are left out
    vars: { month: 2031-04 }
    given:
      invoices:
        - { invoice: R-1, issued: 2031-03-31 }
        - { invoice: R-2, issued: 2031-04-01, status: void }
        - { invoice: R-3, issued: 2031-04-01, status: paid }
    expect:
      export: [{ Invoice: R-3 }]
