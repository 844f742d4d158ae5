description: A hook that runs on each node of a rollout, once it is proven and while it is still cordoned.

# Put your tasks in your own copy of this file, which `enlist templates eject before-uncordon` creates.
# They can read `cluster_info`, `rollout`, `rollout_node` and the inventory's variables.
tasks: []
