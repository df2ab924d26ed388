"""Windows ignores a folder's mode. Outside the user's profile, other users could read the daemon's token."""

import sys
from pathlib import Path

from dcc_bus.errors import BusError

if sys.platform == "win32":
    import pywintypes
    import win32api
    import win32security as security

    def keep_to_owner(folder: Path) -> None:
        """Let only this user and the system into a folder and all that it holds."""
        token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
        user = security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])
        rules = f"D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)"
        descriptor = security.ConvertStringSecurityDescriptorToSecurityDescriptor(rules, security.SDDL_REVISION_1)
        parts = security.DACL_SECURITY_INFORMATION | security.PROTECTED_DACL_SECURITY_INFORMATION
        try:
            allowed = descriptor.GetSecurityDescriptorDacl()
            security.SetNamedSecurityInfo(str(folder), security.SE_FILE_OBJECT, parts, None, None, allowed, None)
        except pywintypes.error as error:
            cure = "Set DCC_MCP_HOME to a folder of your own on an NTFS disk."
            raise BusError("not-ready", f"Cannot keep other users out of {folder}: {error.strerror} {cure}") from None
