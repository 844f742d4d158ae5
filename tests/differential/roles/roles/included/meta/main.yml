dependencies: [{role: base, passed: dependency}]
