"""The leader's rebalancing: when it runs, who may ask for a run, and what it remembers."""
