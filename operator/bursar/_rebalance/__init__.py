"""Emptying the nodes whose pods fit elsewhere."""
