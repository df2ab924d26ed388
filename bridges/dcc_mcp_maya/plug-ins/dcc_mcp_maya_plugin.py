"""Maya's plug-in. Loading it joins the bus, and unloading it leaves."""

from __future__ import annotations

from maya import cmds
from maya.api import OpenMaya

import dcc_mcp_core
import dcc_mcp_maya
from dcc_nodes.host.attach import pyzmq_problem
from dcc_nodes.host.handle import Handle

maya_useNewAPI = True
_handles: list[Handle] = []


def initializePlugin(plugin: OpenMaya.MObject) -> None:
    OpenMaya.MFnPlugin(plugin, "dcc-mcp-bus", dcc_mcp_maya.__version__)
    # A batch render loads the artist's plug-ins too. It would be listed as a host, and never answer.
    if cmds.about(batch=True):
        print("DCC MCP: to serve from mayapy, call dcc_mcp_maya.start_server().serve_forever()")
        return
    if pyzmq_problem():
        _handles.append(dcc_mcp_core.attach())
        print("DCC MCP: joining through a sidecar, with no port of its own")  # It may have no daemon to ask yet.
    else:
        _handles.append(dcc_mcp_maya.start_server())
        print(f"DCC MCP: serving at {_handles[-1].mcp_url()}")


def uninitializePlugin(plugin: OpenMaya.MObject) -> None:
    while _handles:
        _handles.pop().shutdown()
