description: A hook that runs on each new node once it is prepared, before it joins.

# A site's steps go in its own copy of this file, which `enlist templates eject before-join` makes.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
