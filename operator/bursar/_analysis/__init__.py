"""Read-only commands over one loaded state: snapshot, explain, simulate and report."""
