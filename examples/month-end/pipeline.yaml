# The month's invoices for the accounts team: taxed, sorted, and under the headings that they expect.
pipeline:
  name: month_end
  vars:
    month: { type: string, default: "2031-03" }

nodes:
  - type: source
    name: invoices
    config:
      type: csv
      path: invoices.csv
      schema:
        - { name: invoice, type: string }
        - { name: customer, type: string }
        - { name: issued, type: date }
        - { name: net, type: decimal, scale: 2 }
        - { name: status, type: string, enum: [open, paid, void] }

  - type: transform
    name: taxed
    input: invoices
    config:
      cxl: |
        use tax
        filter status != "void" and issued.format_date("%Y-%m") == $vars.month
        emit gross = tax.gross(net)
        emit due = issued.add_days(30)

  - type: sink
    name: export
    input: taxed
    config:
      type: csv
      path: month-end.csv
      include_unmapped: false
      mapping: [Invoice: invoice, Customer: customer, Due: due, Gross: gross]
      sort_order: [{ field: gross, order: desc }]
