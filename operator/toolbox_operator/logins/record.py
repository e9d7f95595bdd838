"""What the operator remembers of a managed login. It is kept in a Secret that outlives the Source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Protocol

from toolbox_operator.logins.roles import Roles


class Store(Protocol):
    @property
    def data(self) -> Mapping[str, str]:
        """The Secret's content; empty at first."""

    async def save(self, data: Mapping[str, str]) -> None:
        """Replace it all, durably, or raise."""


@dataclass(frozen=True, slots=True)
class Record:
    engine: str
    database: str
    group: str
    deletion_policy: str
    username: str = ""
    """With `password`, what the pods are given. Set only once the login is seen to work."""
    password: str = field(default="", repr=False)
    next_username: str = ""
    """With `next_password`, a rotation that has begun."""
    next_password: str = field(default="", repr=False)
    signing_key: str = field(default="", repr=False)
    """Signs callers' claims for `username`. It begins with its version, and comes with `rows`."""
    next_signing_key: str = field(default="", repr=False)
    rotated_at: str = ""
    """In RFC 3339 form."""
    rotate_token: str = ""
    """The value of the rotate annotation when the latest rotation began."""
    outdated: str = ""
    """Set while the pods' sessions are older than a change that only new ones see. It asks for a rotation."""
    enforced: str = ""
    """The digest of the exclusions and filters that the grants were last seen to enforce."""
    marks: str = ""
    """As JSON, what recognises the excluded columns after a rename."""
    withheld: str = ""
    """As JSON, for the Source's status."""

    @classmethod
    def read(cls, data: Mapping[str, str]) -> "Record":
        """Names and passwords go into the admin's SQL, so only the operator's own forms are read."""
        values = {key.name: data.get(key.name, "") for key in fields(cls)}
        if not re.fullmatch("tb_[a-z0-9]*_[0-9a-f]{16}", values["group"]):
            values["group"] = ""
        for login, password in (("username", "password"), ("next_username", "next_password")):
            is_ours = values[login] in Roles(values["group"]).logins
            if not (is_ours and re.fullmatch(r"[-\w]+", values[password], re.ASCII)):
                values[login] = values[password] = ""
        return cls(**values)

    def data(self) -> dict[str, str]:
        return {key.name: value for key in fields(self) if (value := getattr(self, key.name))}
