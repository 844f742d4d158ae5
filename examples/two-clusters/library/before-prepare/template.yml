description: Let the operators in first, so that they can look at a host whose preparation fails.

tasks:
  - use: operator-account
