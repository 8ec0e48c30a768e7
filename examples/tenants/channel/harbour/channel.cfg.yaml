channel: { name: harbour, targets: [billing] }
labels: { berths: 420 }
