description: A hook that runs on each new node, once it is Ready and accepts pods. It stays pending until it has succeeded.

# Put your tasks in your own copy of this file, which `enlist templates eject after-ready` creates.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
