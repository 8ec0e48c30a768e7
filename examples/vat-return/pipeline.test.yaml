tests:
  - name: an invoice gets the latest rates that had begun on its day
    given:
      sales:
        - { invoice: A, issued: 2031-03-14, country: SE, category: reduced, currency: SEK, net: 1000 }
        - { invoice: B, issued: 2031-03-15, country: SE, category: reduced, currency: SEK, net: 1000 }
      exchange_rates:
        - { currency: SEK, since: 2031-03-15, per_euro: 8 }
        - { currency: SEK, since: 2031-03-01, per_euro: 10 }
        - { currency: SEK, since: 2031-03-16, per_euro: 5 }
      vat_rates: { file: vat-rates.csv }
    expect:
      Invoices:
        - { invoice: A, net_eur: 100.00, percent: 12, vat_eur: 12.00 }
        - { invoice: B, net_eur: 125.00, percent: 6, vat_eur: 7.50 }
      Customers: [{ standard: 0, reduced: 225.00 }]

  - name: half a cent goes up, and a credit note cancels it
    given:
      sales:
        - { invoice: A, issued: 2031-03-02, country: DE, category: reduced, currency: EUR, net: 87.50 }
        - { invoice: B, issued: 2031-03-09, country: DE, category: reduced, currency: EUR, net: -87.50 }
      exchange_rates: { file: exchange-rates.csv }
      vat_rates: { file: vat-rates.csv }
    expect:
      Invoices: [{ vat_eur: 6.13 }, { vat_eur: -6.13 }]
      Return: [{ country: DE, percent: 7, invoices: 2, net_eur: 0, vat_eur: 0 }]

  - name: a currency with no rate stops the run
    given:
      sales: [{ issued: 2031-03-02, country: DE, currency: CHF }]
      exchange_rates: { file: exchange-rates.csv }
      vat_rates: { file: vat-rates.csv }
    fails: E319

  - name: an invoice that is listed twice stops the run
    given:
      sales:
        - { invoice: A, issued: 2031-03-02, country: DE, currency: EUR }
        - { invoice: A, issued: 2031-03-03, country: DE, currency: EUR }
      exchange_rates: { file: exchange-rates.csv }
      vat_rates: { file: vat-rates.csv }
    fails: E425
