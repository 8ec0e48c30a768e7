# These run with no database.
tests:
  - name: the shelves of one article are added up
    given:
      counted:
        - { sku: BOLT, units: 400, counted_on: 2031-03-03 }
        - { sku: NUT, units: 9 }
        - { sku: BOLT, units: 20, counted_on: 2031-03-04 }
    expect:
      table:
        ordered: false
        rows:
          - { sku: NUT, units: 9 }
          - { sku: BOLT, units: 420, counted_on: 2031-03-04 }
