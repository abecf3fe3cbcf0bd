"""Calls to extenders, and the wire format that the extender server shares."""
