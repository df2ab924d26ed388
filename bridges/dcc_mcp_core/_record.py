"""The base of the dataclasses that scripts exchange as JSON."""

from __future__ import annotations

import re
import sys
from dataclasses import MISSING, asdict, fields
from typing import Any, ClassVar, Mapping, TypeVar

_Self = TypeVar("_Self", bound="Record")


class Record:
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Fields that are None are left out."""
        return asdict(self, dict_factory=lambda items: {name: value for name, value in items if value is not None})

    @classmethod
    def from_dict(cls: type[_Self], data: Mapping[str, Any]) -> _Self:
        """Unknown keys are ignored, and null means the default."""
        if not isinstance(data, Mapping):
            raise TypeError(f"{cls.__name__} is made from an object, not from {type(data).__name__}")
        values = {}
        for field in fields(cls):
            value, kind = data.get(field.name), cls._record_in(str(field.type))
            if value is None:
                if field.default is MISSING and field.default_factory is MISSING:
                    raise KeyError(field.name)
            elif kind is None:
                values[field.name] = value
            else:
                values[field.name] = (
                    list(map(kind.from_dict, value)) if isinstance(value, list) else kind.from_dict(value)
                )
        return cls(**values)

    @classmethod
    def _record_in(cls, annotation: str) -> type[Record] | None:
        """The record that a field holds, or holds a list of. Python 3.7 cannot evaluate these annotations."""
        modules = [sys.modules.get(base.__module__) for base in cls.__mro__]  # A subclass may be an adapter's.
        named = (getattr(module, word, None) for word in re.findall(r"\w+", annotation) for module in modules)
        return next((each for each in named if isinstance(each, type) and issubclass(each, Record)), None)
