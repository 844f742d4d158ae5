description: A hook that runs on each new node after its preflight, before it is prepared.

# Put your tasks in your own copy of this file, which `enlist templates eject before-prepare` creates.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
