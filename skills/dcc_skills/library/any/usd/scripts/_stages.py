from __future__ import annotations

import functools
from pathlib import Path

from dcc_skills.library.outside import in_full_python

LAYERS = (".usd", ".usda", ".usdc")

_CURE = "Run `dcc-mcp-cli components ensure usd --yes`."
with_usd = functools.partial(in_full_python, Path(__file__).with_name("_pxr.py"), cure=_CURE)
