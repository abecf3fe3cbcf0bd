"""Serves a policy to kube-scheduler, as an extender."""
