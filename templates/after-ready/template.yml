description: A hook that runs on each node that this run has joined, once it is Ready and takes pods.

# Put your site's steps here, in a copy: `enlist templates eject after-ready`.
# They can read `cluster_info`, `node_info` and the inventory's variables.
tasks: []
