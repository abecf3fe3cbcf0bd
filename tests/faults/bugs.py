"""Bugs that the launcher can put in on purpose, to show that the chaos run's checker catches them."""


def _release_on_bind():
    """Trusts the watch to report a bind at once."""
    from bursar._scheduler.binding import Bindings

    run = Bindings._run

    async def run_and_release(self, binding):
        await run(self, binding)
        self.release(binding)

    Bindings._run = run_and_release


def _never_release():
    """Keeps the room of a pod whose bind did not happen."""
    from bursar._scheduler.binding import Bindings

    Bindings.release = lambda *_: None


def _forget_devices():
    """Takes every device to be free."""
    from bursar._plugins.devices.inventory import Inventory

    Inventory._count_allocation = lambda *_: None


BUGS = {"forget-devices": _forget_devices, "release-on-bind": _release_on_bind, "never-release": _never_release}
