"""A page's address. Its query is the whole state: the server keeps nothing about a visitor."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Self
from urllib.parse import urlencode


@dataclass(frozen=True)
class Address:
    """Empty means the default. The board's `sort` is in the query too, but only scripts read it."""

    release: str = ""
    domain: str = ""
    criterion: str = ""
    method: str = ""
    tab: str = ""
    search: str = ""
    type: str = ""
    position: str = ""
    outcome: str = ""
    judge: str = ""
    other: str = ""
    show: str = ""
    order: str = ""
    pair: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(*(query.get(field.name, "") for field in fields(cls)))

    def link(self, **changes: str) -> str:
        return "?" + urlencode({k: value for k, value in (asdict(self) | changes).items() if value})

    @property
    def shared(self) -> "Address":
        """What applies to every tab."""
        return Address(self.release, self.domain, self.criterion, self.method)
