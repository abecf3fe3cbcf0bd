"""The four volume filters, and what they share."""
