use super::check;

#[test]
fn independent_mistakes_are_reported_together() {
    check(
        r#"
pipeline: { name: p }
nodes:
  - type: source
    name: rows
    config: { type: csv, path: in.csv, on_unmapped: drop, schema: [{ name: id, type: int }] }
  - type: transform
    name: step
    input: rows
    config: { cxl: emit next = idd + 1, max_expansoin: 3 }
    #                          ^^^ E203 `id`
    #                                   ^^^^^^^^^^^^^ E502 `max_expansion`
  - { type: sink, name: a, input: stpe, config: { type: csv, path: a.csv } }
    #                             ^^^^ E004 `step`
  - { type: output, name: b, input: rows, config: { type: csv, path: b.csv } }
    #       ^^^^^^ E376
  - { type: sink, name: c, input: rows, config: { type: csv, path: c.csv, mapping: [key: ids] } }
    #                                                                                    ^^^ E365 `id`
"#,
    );
}

#[test]
fn a_span_maps_back_through_every_style_of_scalar() {
    check(
        r#"
pipeline: { name: p }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: [{ name: id, type: int }] } }
  - { type: sink, name: out, input: rows, config: { type: csv, path: out.csv } }
  - { type: transform, name: a, input: rows, config: { cxl: "emit s = \"\u00e9\"\nemit x = one" } }
    #                                                                                      ^^^ E203
  - { type: transform, name: b, input: rows, config: { cxl: 'emit s = ''é'' + two' } }
    #                                                                         ^^^ E203
  - type: transform
    name: c
    input: rows
    config:
      cxl: >
        emit x = ${STEP:-100} +

        three
      # ^^^^^ E203
"#,
    );
}

#[test]
fn a_broken_node_silences_its_readers() {
    check(
        r#"
pipeline: { name: p }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: columns.yaml } }
    #                                                                      ^^^^^^^^^^^^ E157
  - { type: transform, name: step, input: rows, config: { cxl: emit x = anything } }
  - { type: sink, name: out, input: step, config: { type: csv, path: out.csv, mapping: [whatever] } }
"#,
    );
}

#[test]
fn wiring_errors_point_at_the_reference() {
    check(
        r#"
pipeline: { name: p }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: [] } }
  - { type: transform, name: own, input: own, config: { cxl: "" } }
    #                                    ^^^ E002
  - { type: sink, name: out, input: rows, config: { type: csv, path: out.csv } }
  - { type: sink, name: again, input: out, config: { type: csv, path: ./out.csv } }
    #                                 ^^^ E004
    #                                                                 ^^^^^^^^^ E322
"#,
    );
}
