# The abnormal results in a laboratory's HL7 feed, one row each, with the message that they came in.
pipeline:
  name: abnormal_results

nodes:
  - type: source
    name: feed
    config:
      type: hl7
      path: results.hl7
      on_unmapped: drop
      schema:
        - { name: seg_id, type: string }
        - { name: set_ref, type: string }
        - { name: f03, type: string }
        - { name: f05, type: string }
        - { name: f06, type: string }
        - { name: f08, type: string }

  - type: transform
    name: abnormal
    input: feed
    config:
      cxl: |
        filter seg_id == "OBX" and f08 != "N"
        emit message = set_ref
        emit test = f03.split("^")[1]
        emit value = f05.to_decimal()
        emit unit = f06
        emit finding = match f08 { "H" => "high", "L" => "low", _ => f08 }

  - type: sink
    name: report
    input: abnormal
    config: { type: csv, path: abnormal.csv, include_unmapped: false }
