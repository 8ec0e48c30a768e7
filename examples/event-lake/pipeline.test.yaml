tests:
  - name: the day on which Berlin's clocks go forward has 23 hours
    given:
      logs:
        - { id: before, site: de, at: 2031-03-29T22:59:59Z }
        - { id: first, site: de, at: 2031-03-29T23:00:00Z }
        - { id: last, site: de, at: 2031-03-30T21:59:59Z }
        - { id: after, site: de, at: 2031-03-30T22:00:00Z }
      sites: { file: sites.csv }
    expect:
      lake:
        - { id: first, day: 2031-03-30, hour: 0 }
        - { id: last, day: 2031-03-30, hour: 23 }

  - name: a line that came twice is kept once, without its query
    given:
      logs:
        - { id: a, site: de, at: 2031-03-30T12:00:00Z, ip: 192.0.2.17, url: "/checkout?email=jo" }
        - { id: a, site: de, at: 2031-03-30T12:00:00Z, ip: 192.0.2.17, url: "/checkout?email=jo" }
      sites: { file: sites.csv }
    expect:
      lake: [{ page: /checkout }]

  - name: a shop with no time zone stops the run
    given:
      logs: [{ site: jp }]
      sites: { file: sites.csv }
    fails: E319
