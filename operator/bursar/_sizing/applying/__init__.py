"""Which size each pod should have now. The operator reads and writes; this only decides."""
