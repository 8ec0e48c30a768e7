channel: { name: island, targets: [billing] }
labels: { berths: 35 }
vars:
  static:
    currency: { type: string, default: GBP, fixed: true }
resources:
  priced.rates: { value: island-rates }
