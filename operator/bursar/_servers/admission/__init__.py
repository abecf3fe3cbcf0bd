"""The mutating webhook that gives new pods the scheduler that their namespace names."""
