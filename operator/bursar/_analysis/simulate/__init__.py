"""Replays a workload through the decision engine, with no cluster, and adds up the bill."""
