"""Plans the replacement of nodes with cheaper ones. It does no I/O, and leaves the cluster as it was."""
