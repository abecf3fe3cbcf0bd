"""A Kubernetes scheduler for people who pay for their nodes. Only `bursar.framework` is public Python API."""
