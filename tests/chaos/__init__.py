"""Two replicas under a seeded storm of faults, judged by the API server's own history."""
