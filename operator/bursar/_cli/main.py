"""The command group."""

import importlib
from typing import Any

import click

from bursar._errors import BursarError

_COMMANDS = ("run", "demo", "manifests", "prices", "explain", "snapshot", "simulate", "report", "rebalance", "extender")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"bursar._cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BursarError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="kube-bursar", prog_name="bursar")
def main() -> None:
    """A Kubernetes scheduler that minimises what each pod adds to the bill."""
