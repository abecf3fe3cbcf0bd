"""Measurements of speed and cost, each against a peer in the same run."""
