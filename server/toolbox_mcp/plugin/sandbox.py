"""What a definition may reach on the machine that serves it."""

from dataclasses import dataclass
from pathlib import Path

from toolbox_mcp.plugin.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Sandbox:
    """`confined` is true for catalogs rendered from Kubernetes objects, whose authors do not own the pod."""

    folder: Path
    confined: bool = False
    data_roots: tuple[Path, ...] = ()

    def resolve(self, path: str, *field: str | int) -> Path:
        """The real location of `path`, relative to `folder`. Call it again when opening: links may move."""
        if "\0" in path:
            raise ConfigError("a path cannot hold a NUL character", *field)
        real = (self.folder / path).resolve()
        if self.confined and not any(real.is_relative_to(root.resolve()) for root in self.data_roots):
            roots = ", ".join(map(str, self.data_roots)) or "it has none"
            raise ConfigError(
                f"{path} is not under a data volume of the Toolbox ({roots}); "
                "an admin adds one under the Toolbox's spec.dataVolumes",
                *field,
            )
        return real
