"""What a caller may do. The owner may do everything, and a named token what it was made for."""

from __future__ import annotations

from typing import Literal, get_args

from msgspec import Struct

from dcc_bus.errors import BusError

Right = Literal["tools", "approve", "metrics", "admin"]
RIGHTS: tuple[Right, ...] = get_args(Right)


class Grant(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    principal: str  # "owner", or "token:" or "tunnel:" and a name.
    rights: tuple[Right, ...] = ("tools",)
    dcc_types: tuple[str, ...] = ()  # In lower case. Empty for all.
    read_only: bool = False
    expires_at: float | None = None

    def reaches(self, dcc: str) -> bool:
        return not self.dcc_types or dcc in self.dcc_types

    def covers(self, other: Grant) -> bool:
        """Whether this may use every tool that the other may."""
        has_types = not self.dcc_types or (bool(other.dcc_types) and set(other.dcc_types) <= set(self.dcc_types))
        return has_types and (other.read_only or not self.read_only)

    def require(self, right: Right) -> None:
        if right not in self.rights:
            raise BusError("forbidden", f"This needs a token that was made with `--allow {right}`.")

    def sees_work_of(self, principal: str) -> bool:
        """Jobs, runs and audit rows belong to whoever started them."""
        return principal == self.principal or "admin" in self.rights


OWNER = Grant("owner", RIGHTS)
