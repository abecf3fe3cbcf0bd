"""The formats of price tables."""
