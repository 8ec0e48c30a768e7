# A partner's purchase orders (X12 850) become order lines for the warehouse, and an acknowledgment (855) that accepts,
# reprices or rejects each line. Each file that comes in gets one of both.
pipeline:
  name: partner_orders

nodes:
  - type: source
    name: orders
    config:
      type: x12
      glob: inbox/*.x12
      schema: { generated: {} }
      envelope:
        sections:
          isa:
            extract: { segment: ISA }
            fields: { e05: string, e06: string, e07: string, e08: string, e13: string, e15: string }

  - type: source
    name: catalogue
    config:
      type: csv
      path: catalogue.csv
      schema:
        - { name: sku, type: string }
        - { name: price, type: decimal, scale: 2 }

  # Each segment is a record. Variables carry an order's heading down to its items, and start afresh with the next order.
  - type: transform
    name: items
    input: orders
    config:
      declares:
        - { name: order, scope: document, type: string }
        - { name: ordered, scope: document, type: date }
        - { name: store, scope: document, type: string }
      cxl: |
        emit $document.order = if seg_id == "BEG" then e03 else $document.order
        emit $document.ordered = if seg_id == "BEG" then e05.to_date("%Y%m%d") else $document.ordered
        emit $document.store = if seg_id == "N1" and e01 == "ST" then e04 else $document.store
        filter seg_id == "PO1"
        emit order = $document.order
        emit ordered = $document.ordered
        emit store = $document.store

  - type: combine
    name: answered
    input: { i: items, c: catalogue }
    config:
      where: i.e07 == c.sku
      cxl: |
        let offered = i.e04.to_decimal()
        emit file = $source.file
        emit order = i.order
        emit ordered = i.ordered
        emit store = i.store
        emit line = i.e01
        emit sku = i.e07
        emit quantity = i.e02.to_int()
        emit unit = i.e03
        emit price = c.price ?? offered
        emit status = match {
          c.sku is null => "IR", # Rejected.
          c.price != offered => "IP", # Accepted, at our price.
          _ => "IA" }

  - type: transform
    name: accepted
    input: answered
    config:
      cxl: filter status != "IR"

  - type: sink
    name: lines
    input: accepted
    config: { type: csv, path: "lines/{source_file}.csv", create_dirs: true, exclude: [file] }

  # The way back: each item becomes two segments. An order's first item also opens the set, and its last adds a count.
  - type: transform
    name: segments
    input: answered
    config:
      analytic_window: { group_by: [file, order] }
      cxl: |
        let heading = [["ST"], ["BAK", "00", "AC", order, ordered.format_date("%Y%m%d")]]
        let item = [["PO1", line, quantity, unit, price, null, "VP", sku], ["ACK", status, quantity, unit]]
        let before = if $window.row_number() == 1 then heading else []
        let after = if $window.row_number() == $window.count() then [["CTT", $window.count()]] else []
        emit each segment in [before, item, after].flatten() {
          emit seg_id = segment[0]
          emit e01 = segment[1]
          emit e02 = segment[2]
          emit e03 = segment[3]
          emit e04 = segment[4]
          emit e06 = segment[6]
          emit e07 = segment[7]
        }

  # Sender and receiver change places. The reply takes the control numbers of the orders, so a second run repeats them.
  - type: envelope
    name: addressed
    body: segments
    config:
      header:
        reply_isa:
          e01: '"00"'
          e03: '"00"'
          e05: $doc.isa.e07
          e06: $doc.isa.e08
          e07: $doc.isa.e05
          e08: $doc.isa.e06
          e09: $pipeline.start_time.format_date("%y%m%d")
          e10: $pipeline.start_time.format_date("%H%M")
          e11: '"^"'
          e12: '"00501"'
          e13: $doc.isa.e13
          e14: '"0"'
          e15: $doc.isa.e15
          e16: '">"'
        reply_gs:
          e01: '"PR"'
          e02: $doc.functional_group.e03
          e03: $doc.functional_group.e02
          e04: $pipeline.start_time.format_date("%Y%m%d")
          e05: $pipeline.start_time.format_date("%H%M")
          e06: $doc.functional_group.e06
          e07: '"X"'
          e08: '"005010"'

  - type: sink
    name: reply
    input: addressed
    config:
      type: x12
      path: "outbox/{source_file}-855.x12"
      create_dirs: true
      include_unmapped: false
      mapping: [seg_id, e01, e02, e03, e04, e06, e07]
      options: { interchange_from_doc: reply_isa, group_header_from_doc: reply_gs, set_type: "855" }
