tests:
  - name: only abnormal observations are reported
    given:
      feed:
        - { seg_id: PID }
        - { seg_id: OBX, f03: NA^Sodium, f05: "140", f08: N }
        - { seg_id: OBX, f03: K^Potassium, f05: "5.9", f08: H }
        - { seg_id: OBX, f03: HB^Haemoglobin, f05: "10.4", f08: L }
        - { seg_id: OBX, f03: K^Potassium, f05: "7.2", f08: HH }
    expect:
      report:
        - { test: Potassium, value: 5.9, finding: high }
        - { test: Haemoglobin, finding: low }
        - { finding: HH }
