"""Works out the limits in force from those of a tool, its source and the server."""

import functools

from toolbox_mcp.plugin import Limits
from toolbox_mcp.plugin.limits import LimitsConfig


@functools.lru_cache(maxsize=1024)
def limits_in_force(caps: LimitsConfig | None, *asked: LimitsConfig | None) -> Limits:
    """For each limit, the first that is set in `asked` or else the default, and no more than its cap."""
    defaults, found = Limits(), {}
    for name in LimitsConfig.model_fields:
        given = (value for each in asked if (value := getattr(each, name, None)))
        value = next(given, getattr(defaults, name))
        found[name] = min(value, getattr(caps, name, None) or value)
    return Limits(**found)
