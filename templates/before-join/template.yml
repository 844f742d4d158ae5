description: A hook that runs on each new node once it is prepared, before it joins.

# Put your site's steps here, in a copy: `enlist templates eject before-join`.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
