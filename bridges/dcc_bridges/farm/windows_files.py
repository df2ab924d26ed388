"""Gives a draft what Windows keeps beside a file's content.

ReplaceFileW would keep no owner, and takes several steps, between which the file is missing.
"""

import shutil
from contextlib import suppress
from pathlib import Path

import pywintypes
import win32api
import win32file
import win32security as security
import winerror

_NO_STREAMS = (
    winerror.ERROR_HANDLE_EOF,
    winerror.ERROR_INVALID_FUNCTION,
    winerror.ERROR_INVALID_PARAMETER,
    winerror.ERROR_NOT_SUPPORTED,
)


def copy_streams(file: Path, draft: Path) -> None:
    try:
        streams = win32file.FindStreams(str(file))
    except pywintypes.error as error:
        if error.winerror in _NO_STREAMS:
            return
        raise OSError(None, error.strerror, str(file), error.winerror) from None
    for _, name in streams:
        if name != "::$DATA":  # The content itself.
            shutil.copyfile(f"{file}{name}", f"{draft}{name}")


def copy_security(file: Path, draft: Path) -> None:
    with suppress(pywintypes.error):  # The disk has no ACLs, or lets this user set none. It keeps the folder's.
        _copy_part(file, draft, security.DACL_SECURITY_INFORMATION)
    with suppress(pywintypes.error):  # Only an administrator or a backup operator gives a file away.
        security.ImpersonateSelf(security.SecurityImpersonation)  # So that no other thread gets the privilege.
        try:
            _enable(security.SE_RESTORE_NAME)
            _copy_part(file, draft, security.OWNER_SECURITY_INFORMATION)
        finally:
            security.RevertToSelf()


def _enable(privilege: str) -> None:
    rights = security.TOKEN_ADJUST_PRIVILEGES | security.TOKEN_QUERY
    token = security.OpenThreadToken(win32api.GetCurrentThread(), rights, True)
    wanted = security.LookupPrivilegeValue("", privilege), security.SE_PRIVILEGE_ENABLED
    security.AdjustTokenPrivileges(token, False, (wanted,))


def _copy_part(file: Path, draft: Path, part: int) -> None:
    security.SetFileSecurity(str(draft), part, security.GetFileSecurity(str(file), part))
