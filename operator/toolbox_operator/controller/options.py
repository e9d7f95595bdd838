"""How the operator was started."""

from dataclasses import dataclass

from toolbox_operator.render.environment import Environment


@dataclass(frozen=True, slots=True)
class Options:
    environment: Environment
    namespaces: tuple[str, ...]
    """Empty is the whole cluster."""
    resync_seconds: float
    address: str
    admin_port: int
