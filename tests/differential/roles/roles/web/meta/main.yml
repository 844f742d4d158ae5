galaxy_info: {description: A role with a dependency}
dependencies: [base]
