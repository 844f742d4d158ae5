description: A hook that runs on each node of a rollout, once it is back in service and before the next one starts.

# Put your tasks in your own copy of this file, which `enlist templates eject after-uncordon` creates.
# They can read `cluster_info`, `rollout`, `rollout_node` and the inventory's variables.
tasks: []
