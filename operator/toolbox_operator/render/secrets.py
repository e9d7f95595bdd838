"""The only way from an object to the value of a Secret or ConfigMap. It enforces their labels."""

from collections.abc import Iterable, Mapping

from toolbox_operator.api import names
from toolbox_operator.api.objects import Object
from toolbox_operator.render.verdicts import Refusal

FOR_AUTHORS = "source"
FOR_ADMINS = "toolbox"
FOR_LOGINS = "admin"
_CA_ONLY = "ca"
_CA_KEY = "ca.crt"


class Vault:
    """With `stand_ins`, what is not there is assumed to exist, and `read` gives None for any Secret."""

    def __init__(self, objects: Iterable[Object], stand_ins: bool = False) -> None:
        self._objects = {each.id: each for each in objects if each.kind in ("Secret", "ConfigMap")}
        self.stand_ins = stand_ins

    def find(self, name: str, purpose: str, kind: str = "Secret", key: str | None = None) -> Object | None:
        """The object, if its label allows `purpose`. The operator cannot tell unlabelled from absent."""
        found = self._objects.get(f"{kind}/{name}")
        if found is None and self.stand_ins:
            return None
        label = found.labels.get(names.CREDENTIALS_LABEL) if found else None
        if found is None or label is None:
            value = _CA_ONLY if key == _CA_KEY else purpose
            command = f"kubectl label {kind.lower()} {name} {names.CREDENTIALS_LABEL}={value}"
            raise Refusal(
                "MissingSecret", f"{kind} {name} does not exist or has no label; if it exists: {command}"
            )
        if label == names.OWN_CREDENTIALS or found.labels.get(names.MANAGED_BY_LABEL) == names.OPERATOR:
            raise Refusal("NotAllowed", f"{kind} {name} is the operator's own, which no object may use")
        if label == _CA_ONLY and key != _CA_KEY:
            raise Refusal(
                "MissingSecret", f"{kind} {name} is labelled {_CA_ONLY}, so only {_CA_KEY} can be read"
            )
        if label not in (purpose, _CA_ONLY):
            needed = f"{names.CREDENTIALS_LABEL}={purpose}"
            raise Refusal(
                "MissingSecret", f"{kind} {name} is labelled {label}; this field needs one with {needed}"
            )
        return found

    def read(self, name: str, key: str, purpose: str, kind: str = "Secret") -> str | None:
        found = self.find(name, purpose, kind, key)
        if found is None:
            return None
        value = text_of(found, key)
        return None if self.stand_ins and kind == "Secret" else value

    def read_all(self, name: str, purpose: str) -> Mapping[str, str | None]:
        found = self.find(name, purpose)
        return {key: self.read(name, key, purpose) for key in sorted(found.data if found else ())}


def text_of(holder: Object, key: str) -> str:
    try:
        return holder.text(key)
    except KeyError:
        keys = ", ".join(sorted(holder.data)) or "none"
        raise Refusal(
            "MissingSecret", f"{holder.kind} {holder.name} has no key {key}; it has {keys}"
        ) from None
    except ValueError:
        raise Refusal(
            "MissingSecret", f"the key {key} of {holder.kind} {holder.name} is not UTF-8 text"
        ) from None


def is_login_record(secret: Object) -> bool:
    is_own = secret.labels.get(names.MANAGED_BY_LABEL) == names.OPERATOR
    return is_own and secret.kind == "Secret" and secret.name.startswith(names.LOGIN_SECRET_PREFIX)
