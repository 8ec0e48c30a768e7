# A month's sales in euros, each at the exchange rate and the VAT rate of its own day. The accountants get a workbook
# of three sheets, and the tax portal a CSV file. The rates are made up.
pipeline:
  name: vat_return
  vars:
    month: { type: string, default: "2031-03" }

nodes:
  - type: source
    name: sales
    config:
      type: csv
      path: invoices.csv
      schema:
        - { name: invoice, type: string }
        - { name: issued, type: date }
        - { name: customer, type: string }
        - { name: country, type: string }
        - { name: category, type: string, enum: [standard, reduced] }
        - { name: currency, type: string }
        - { name: net, type: decimal, scale: 2 }

  - type: source
    name: exchange_rates
    config:
      type: csv
      path: exchange-rates.csv
      schema:
        - { name: currency, type: string }
        - { name: since, type: date }
        - { name: per_euro, type: decimal }

  - type: source
    name: vat_rates
    config:
      type: csv
      path: vat-rates.csv
      schema:
        - { name: country, type: string }
        - { name: category, type: string }
        - { name: since, type: date }
        - { name: percent, type: decimal }

  - type: transform
    name: of_month
    input: sales
    config:
      cxl: filter issued.format_date("%Y-%m") == $vars.month

  # Two as-of joins: of the rates that began on or before the invoice's day, the latest counts. A missing rate stops the run.
  - type: combine
    name: taxed
    input: { i: of_month, x: exchange_rates, v: vat_rates }
    config:
      where: >
        x.currency == i.currency and x.since <= i.issued
        and v.country == i.country and v.category == i.category and v.since <= i.issued
      order_by: [{ field: x.since, order: desc }, { field: v.since, order: desc }]
      on_miss: error
      cxl: |
        use money
        let net_eur = money.cents(i.net / x.per_euro)
        emit i.*
        emit per_euro = x.per_euro
        emit net_eur = net_eur
        emit percent = v.percent
        emit vat_eur = money.cents(net_eur * v.percent / 100)

  - type: aggregate
    name: by_rate
    input: taxed
    config:
      group_by: [country, percent]
      cxl: |
        emit invoices = count(*)
        emit net_eur = sum(net_eur)
        emit vat_eur = sum(vat_eur)

  - type: pivot
    name: by_customer
    input: taxed
    config:
      group_by: [customer]
      on: category
      values: [standard, reduced]
      cxl: sum(net_eur) ?? 0.00d

  # Sinks with one path are the sheets of one workbook.
  - type: sink
    name: Return
    input: by_rate
    config: { type: xlsx, path: "vat-{vars.month}.xlsx", sort_order: [country, percent] }

  - type: sink
    name: Customers
    input: by_customer
    config: { type: xlsx, path: "vat-{vars.month}.xlsx", sort_order: [customer] }

  - type: sink
    name: Invoices
    input: taxed
    config:
      type: xlsx
      path: "vat-{vars.month}.xlsx"
      checks: [{ unique: [invoice] }]

  - type: sink
    name: portal
    input: by_rate
    config: { type: csv, path: "vat-{vars.month}.csv", sort_order: [country, percent] }
