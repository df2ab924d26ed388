"""What a batch's save keeps beside a file's content."""

from pathlib import Path

import pytest
import pywintypes
import win32api
import win32security as security

from dcc_bridges.farm import receipts


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "draft").write_text("new")
    return tmp_path / "file", tmp_path / "draft"


def test_a_draft_gets_the_files_streams_and_keeps_its_own_content(pair, monkeypatch):
    file, draft = pair
    receipts._copy_access(file, draft)  # It has none yet.
    Path(f"{file}:tag:$DATA").write_text("approved")
    if len(list(file.parent.iterdir())) > 2:  # Wine lists no streams, and makes a plain file of that name.
        monkeypatch.setattr("win32file.FindStreams", lambda _: [(3, "::$DATA"), (8, ":tag:$DATA")])
    receipts._copy_access(file, draft)
    assert (draft.read_text(), Path(f"{draft}:tag:$DATA").read_text()) == ("new", "approved")


def test_the_owner_is_set_with_a_privilege_that_does_not_last(pair, monkeypatch):
    """Wine gives every file one owner, so this follows the call."""

    def token():
        return security.OpenThreadToken(win32api.GetCurrentThread(), security.TOKEN_QUERY, True)

    def set_security(path, part, descriptor, real=security.SetFileSecurity):
        real(path, part, descriptor)
        if part == security.OWNER_SECURITY_INFORMATION:
            held = dict(security.GetTokenInformation(token(), security.TokenPrivileges))
            state = held.get(security.LookupPrivilegeValue("", security.SE_RESTORE_NAME))
            assert state is None or state & security.SE_PRIVILEGE_ENABLED
            given.append((path, descriptor.GetSecurityDescriptorOwner()))

    (file, draft), given = pair, []
    monkeypatch.setattr(security, "SetFileSecurity", set_security)
    receipts._copy_access(file, draft)
    owner = security.GetFileSecurity(str(file), security.OWNER_SECURITY_INFORMATION).GetSecurityDescriptorOwner()
    assert given == [(str(draft), owner)]
    with pytest.raises(pywintypes.error):
        token()
