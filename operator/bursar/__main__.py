"""`python -m bursar`."""

from bursar._cli.main import main

main(prog_name="bursar")
