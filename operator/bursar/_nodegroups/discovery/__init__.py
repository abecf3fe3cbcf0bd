"""Works out the node groups from what the cluster shows of them. `groups.node_groups` puts the sources together."""
