description: A hook that runs on each new node after its preflight, before it is prepared.

# Put your site's steps here, in a copy: `enlist templates eject before-prepare`.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
