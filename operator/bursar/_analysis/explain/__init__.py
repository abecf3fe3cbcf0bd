"""`bursar explain`: what the operator would do with a pod, and why."""
