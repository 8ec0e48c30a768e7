tests:
  - name: a depot that is not listed keeps its code
    given:
      scans: [{ depot: LDS, grams: 500 }, { depot: HUL, grams: 75 }, { depot: LDS, grams: 750 }]
      depots: [{ code: LDS, town: Leeds }]
    expect:
      report:
        - { town: Leeds, parcels: 2, kilograms: 1.25 }
        - { town: unknown depot HUL, parcels: 1 }

  - name: a weight that is no number is set aside
    given:
      scans: { file: scans.ndjson }
    dead_letters:
      - { source: scans, row: 5, field: grams, category: type_coercion_failure }
