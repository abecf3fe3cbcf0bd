"""Keeps a Cluster current from the API server."""
