"""Plans which nodes to empty and to launch, and which pods to move. It does no I/O."""
