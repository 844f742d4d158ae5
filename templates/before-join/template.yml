description: A hook that runs on each new node once it is prepared, before it joins.

# Put your tasks in your own copy of this file, which `enlist templates eject before-join` creates.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
