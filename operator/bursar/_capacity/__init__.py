"""Prices, node groups, and what to buy."""
