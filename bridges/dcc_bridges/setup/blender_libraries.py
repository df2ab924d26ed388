"""Says why a headless Blender did not start. On Linux it is most often a missing system library."""

import ctypes
import sys

from dcc_bus.errors import BusError

# What the Linux wheel links to and does not bring, with its package on Debian and on Fedora.
SYSTEM_LIBRARIES = {
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libICE.so.6": ("libice6", "libICE"),
    "libSM.so.6": ("libsm6", "libSM"),
    "libX11.so.6": ("libx11-6", "libX11"),
    "libXext.so.6": ("libxext6", "libXext"),
    "libXfixes.so.3": ("libxfixes3", "libXfixes"),
    "libXi.so.6": ("libxi6", "libXi"),
    "libXrender.so.1": ("libxrender1", "libXrender"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}


def start_failure(status: int, output: str) -> BusError:
    """The loader names only the first library that it lacks, so each is tried here."""
    missing = [name for name in SYSTEM_LIBRARIES if not _loads(name)] if sys.platform == "linux" else []
    if not missing:
        return BusError("not-ready", f"Blender exited with status {status}.\n{output.strip()[-2000:]}")
    debian, fedora = (" ".join(names) for names in zip(*map(SYSTEM_LIBRARIES.__getitem__, missing), strict=True))
    message = (
        f"Blender needs system libraries that cannot be loaded: {', '.join(missing)}. Install them:\n"
        f"  Debian, Ubuntu:  sudo apt-get install {debian}\n"
        f"  Fedora:          sudo dnf install {fedora}"
    )
    return BusError("not-ready", message, missing_libraries=missing, output=output.strip()[-2000:])


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
