"""Carries out a plan: launches nodes, moves pods, and cleans up after itself. Only the leader runs it."""
