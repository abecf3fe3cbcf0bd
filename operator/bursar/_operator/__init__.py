"""The running process: it keeps a view, wins the Lease, and then schedules."""
