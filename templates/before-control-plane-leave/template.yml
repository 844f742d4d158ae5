description: A hook that runs for a control-plane host before its removal changes anything, such as to take it out of a load balancer.

# Put your tasks in your own copy of this file, which `enlist templates eject before-control-plane-leave` creates.
# They can read the inventory's variables. If `removal.dead` is true, they must be delegated to another host.
tasks: []
