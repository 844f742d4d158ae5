description: A hook that runs on each node of a rollout, just before it is drained.

# Put your tasks in your own copy of this file, which `enlist templates eject before-drain` creates.
# They can read `cluster_info`, `rollout`, `rollout_node` and the inventory's variables.
tasks: []
