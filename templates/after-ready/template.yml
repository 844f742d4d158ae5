description: A hook that runs on each new node, once it is Ready and takes pods. It stays pending until it has succeeded.

# A site's steps go in its own copy of this file, which `enlist templates eject after-ready` makes.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
