"""Where node prices come from: tables, Prometheus and rates, and the adjustments on top."""
