"""What the tests measured, by its label in docs/measurements.md. pytest prints the table at its end."""

FIGURES: dict[str, str] = {}
