"""bursar against the tuned kube-scheduler, taking turns on the same objects in one real API server."""
