"""A differential test: bursar and the real kube-scheduler judge the same random pods on the same random clusters."""
