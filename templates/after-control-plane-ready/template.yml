description: >-
  A hook that runs on each new control-plane host once its API server answers, such as to add it to a load balancer.
  It stays pending until it has succeeded.

# Put your tasks in your own copy of this file, which `enlist templates eject after-control-plane-ready` creates.
# They can read `cluster_info`, `node_info`, `control_plane_info.address` and the inventory's variables.
tasks: []
