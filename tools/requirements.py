"""Print what pip should install for edge-clad and the extras named, leaving the system's own builds in place.

pip knows a package only by its name, so it would put onnxruntime over a Jetson's onnxruntime-gpu, and
an OpenCV without GStreamer over the vendor's.
"""

import sys
from importlib import import_module
from importlib.metadata import requires, version
from importlib.util import find_spec

from packaging.requirements import Requirement

MODULES = {"onnxruntime": "onnxruntime", "opencv-python-headless": "cv2", "torch": "torch"}


def is_the_systems(module):
    spec = find_spec(module)
    return bool(spec and spec.origin and not spec.origin.startswith(sys.prefix))


def is_too_old(module):
    """Before 4.7, as in Debian 12, OpenCV cannot keep FFmpeg's threads from holding a network camera's frames back."""
    return module == "cv2" and not hasattr(import_module(module), "CAP_PROP_N_THREADS")


kept = [name for name, module in MODULES.items() if is_the_systems(module) and not is_too_old(module)]
for name in kept:
    print(f"Keeping the system's {name}", file=sys.stderr)
for requirement in map(Requirement, requires("edge-clad")):
    marker, requirement.marker = requirement.marker, None
    if requirement.name not in kept and (not marker or any(marker.evaluate({"extra": each}) for each in sys.argv[1:])):
        print(requirement)
# What was compiled against numpy 1 does not import beside numpy 2.
if (kept or is_the_systems("picamera2")) and find_spec("numpy") and version("numpy").startswith("1."):
    print("numpy<2")
