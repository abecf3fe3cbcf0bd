"""Inputs that could let one pod, gang or request hold up the rest."""
