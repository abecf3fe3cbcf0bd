"""The image by itself."""

import json
import tarfile

from tests.nodes import images
from tests.nodes.figures import FIGURES

# Loads what bursar imports only when needed too, and prints each module that would be compiled at every start.
_IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
sys.addaudithook(lambda event, details: event == "compile" and str(details[1]).endswith(".py") and print(details[1]))
import bursar, grpc, highspy, kubernetes.config, pyVim.connect, uvloop
for module in pkgutil.walk_packages(bursar.__path__, "bursar."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert bursar._devices.cel_library.environment().compile("'a'.upperAscii()").eval(data={}).plain_value() == "A"
"""


def test_the_image_is_under_450_mb_unpacked():
    with tarfile.open(images.archive(images.CURRENT)) as archive:
        [manifest] = json.load(archive.extractfile("manifest.json"))
        megabytes = [archive.getmember(layer).size / 1e6 for layer in manifest["Layers"]]

    FIGURES["the image, as the sum of its uncompressed layers"] = f"{sum(megabytes):.0f} MB"
    print("The layers' MB:", ", ".join(f"{size:.0f}" for size in megabytes))
    assert sum(megabytes) < 450


def test_every_module_loads_from_bytecode_on_a_read_only_root(nodes):
    assert nodes[0].run_in_image(images.CURRENT, "python", "-c", _IMPORT_EVERYTHING).split() == []
