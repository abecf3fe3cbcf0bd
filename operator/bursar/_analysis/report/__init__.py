"""`bursar report`: what the cluster costs, what is idle, and what could be saved, as one page."""
