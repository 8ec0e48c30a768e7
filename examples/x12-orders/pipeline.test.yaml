tests:
  - name: each line gets the heading of its own order, and an unknown article is not picked
    given:
      orders: { file: inbox/orders-000000417.x12 }
      catalogue: { file: catalogue.csv }
    expect:
      lines:
        - { order: PO-88213, store: "0014", sku: MOKA-250, quantity: 24, status: IA }
        - { order: PO-88213, store: "0014", sku: KONA-250, price: 14.00, status: IP }
        - { order: PO-88214, store: "0022", sku: MOKA-250, quantity: 48, status: IA }

  - name: the reply answers every line, between a heading and a count
    given:
      answered:
        - { order: PO-1, ordered: 2031-04-08, line: "1", sku: MOKA-250, quantity: 2, status: IA }
        - { order: PO-1, ordered: 2031-04-08, line: "2", sku: TEA-100, quantity: 5, status: IR }
    expect:
      segments:
        - { seg_id: ST }
        - { seg_id: BAK, e03: PO-1, e04: "20310408" }
        - { seg_id: PO1, e07: MOKA-250 }
        - { seg_id: ACK, e01: IA, e02: 2 }
        - { seg_id: PO1, e07: TEA-100 }
        - { seg_id: ACK, e01: IR, e02: 5 }
        - { seg_id: CTT, e01: 2 }
