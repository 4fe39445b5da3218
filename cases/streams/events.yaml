about: A hundred thousand events, made and destroyed, do not add up from round to round.
ends: steady
steps:
  - create: {name: e, kind: event, count: 100_000}
  - destroy: e
