"""The cluster as the scheduler sees it: small records, and numpy columns with one row a node."""
