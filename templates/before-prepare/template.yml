description: A hook that runs on each new node after its preflight, before it is prepared.

# A site's steps go in its own copy of this file, which `enlist templates eject before-prepare` makes.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
