"""Resizing: what the leader does to running pods, and what every replica does to new ones."""
