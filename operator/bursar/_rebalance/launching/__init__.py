"""Asks an autoscaler for nodes, and takes every request back whatever happens."""
