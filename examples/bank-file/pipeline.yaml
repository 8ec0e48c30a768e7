# Supplier payments as the fixed-width file that a bank takes: amounts in cents, at most three payments in a file.
pipeline:
  name: supplier_payments

nodes:
  - type: source
    name: payments
    config:
      type: csv
      path: payments.csv
      options: { delimiter: ";", decimal_separator: "," }
      schema:
        - { name: supplier, type: string, source_name: Supplier }
        - { name: account, type: string, source_name: Account no. }
        - { name: amount, type: decimal, scale: 2, source_name: Amount }
        - { name: due, type: date, format: "%d.%m.%Y", source_name: Due }

  - type: transform
    name: payable
    input: payments
    config:
      cxl: |
        filter amount > 0
        emit payee = supplier.upper()
      validations:
        - { name: account_has_eight_digits, field: account, check: 'account.matches("^[0-9]{8}$")' }

  - type: sink
    name: bank
    input: payable
    config:
      type: fixed_width
      path: payments.dat
      include_unmapped: false
      mapping: [account, payee, amount, due]
      sort_order: [due, account]
      split: { max_records: 3 }
      schema:
        - { name: account, type: string, width: 8 }
        - { name: payee, type: string, width: 18, truncation: silent }
        - { name: amount, type: decimal, width: 10, pad: "0", implied_decimals: 2 }
        - { name: due, type: date, width: 8, format: "%Y%m%d" }
