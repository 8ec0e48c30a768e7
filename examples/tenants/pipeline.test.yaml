tests:
  - name: a day visit is free
    given:
      priced.rates: [{ berth: buoy, price: 10.00 }]
      stays: &stays
        - { boat: Tern, berth: buoy, nights: 0 }
        - { boat: Skua, berth: buoy, nights: 1 }
        - { boat: Auk, berth: buoy, nights: 10 }
    expect:
      bills:
        - { boat: Skua, due: 10.00, currency: EUR }
        - { boat: Auk, due: 100.00 }

  - name: the harbour charges two nights at least, and gives its own rebate
    channel: harbour
    given:
      priced.rates: [{ berth: buoy, price: 10.00 }]
      stays: *stays
    expect:
      bills:
        - { boat: Skua, due: 20.00 }
        - { boat: Auk, due: 85.00 }

  - name: the island bills day visitors, in pounds
    channel: island
    given:
      priced.rates: [{ berth: buoy, price: 10.00 }]
      stays: *stays
    expect:
      bills:
        - { boat: Tern, due: 10.00, currency: GBP }
        - { boat: Skua, due: 10.00 }
        - { boat: Auk, due: 100.00 }
