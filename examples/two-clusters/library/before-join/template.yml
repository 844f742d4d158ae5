description: Bound the logs before any pod writes to them.

tasks:
  - use: log-limits
