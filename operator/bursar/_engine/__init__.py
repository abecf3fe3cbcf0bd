"""The decision code. It is synchronous and does no I/O, so the operator and every command share it."""
