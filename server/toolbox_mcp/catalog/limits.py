"""Works out the limits in force from those of a tool, its source and the server."""

import functools

from toolbox_mcp.plugin import Limits, Model
from toolbox_mcp.plugin.limits import LimitsConfig

_TOOLBOX_TIMEOUTS = ("timeout", "query_timeout")


def implied_limits(*configs: Model | None) -> LimitsConfig | None:
    """A definition that asks for a long timeout in Toolbox's words should not be cut at our default."""
    asked = (vars(config).get(name) for config in configs if config for name in _TOOLBOX_TIMEOUTS)
    longest = max((seconds for seconds in asked if isinstance(seconds, float)), default=0.0)
    return LimitsConfig.model_construct(timeout=longest) if longest > Limits().timeout else None


@functools.lru_cache(maxsize=1024)
def limits_in_force(caps: LimitsConfig | None, *asked: LimitsConfig | None) -> Limits:
    """For each limit, the first that is set in `asked` or else the default, and no more than its cap."""
    defaults, found = Limits(), {}
    for name in LimitsConfig.model_fields:
        given = (value for each in asked if (value := getattr(each, name, None)))
        value = next(given, getattr(defaults, name))
        found[name] = min(value, getattr(caps, name, None) or value)
    return Limits(**found)
