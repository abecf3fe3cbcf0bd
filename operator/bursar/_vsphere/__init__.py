"""Physical hosts on vSphere: a label on each node, and DRS rules that keep a placement in place."""
