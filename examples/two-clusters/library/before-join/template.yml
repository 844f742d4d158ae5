description: Limit the size of the logs before any pod writes to them.

tasks:
  - use: log-limits
