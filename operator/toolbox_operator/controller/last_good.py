"""Which version of each Tool last worked, for the Toolboxes with `keepLastGood`.

It is learnt from the pods' reports and stored in the catalog, where a restarted operator finds it.
"""

from collections.abc import Mapping, Sequence

from toolbox_mcp.facade.catalog import GoodVersion
from toolbox_operator.api.kinds import TOOL, TOOLBOX
from toolbox_operator.api.names import child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.pods import ServerPod
from toolbox_operator.render.children.catalog import stored_versions
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import RenderedNamespace
from toolbox_operator.render.secrets import has_code_in_secret


class GoodVersions:
    """One namespace's."""

    def __init__(self) -> None:
        self._by_toolbox: dict[str, dict[str, GoodVersion]] = {}
        """By the Toolbox's uid, and then by the Tool's id."""

    def for_rendering(
        self, objects: Sequence[Object], environment: Environment
    ) -> dict[str, Mapping[str, GoodVersion]]:
        """By Toolbox name. A Tool that was deleted and made again starts afresh."""
        by_id = {each.id: each for each in objects}
        keeping = [
            each
            for each in objects
            if each.kind == TOOLBOX.name and {**environment.toolbox_defaults, **each.spec}.get("keepLastGood")
        ]
        earlier, self._by_toolbox = self._by_toolbox, {}
        for toolbox in keeping:
            known = earlier.get(toolbox.metadata.uid)
            if known is None:
                known = stored_versions(by_id.get(f"ConfigMap/{child_name(toolbox.name)}"), toolbox)
            self._by_toolbox[toolbox.metadata.uid] = {
                id: each for id, each in known.items() if id in by_id and by_id[id].metadata.uid == each.uid
            }
        return {each.name: dict(self._by_toolbox[each.metadata.uid]) for each in keeping}

    def observe(self, rendered: RenderedNamespace, pods: Sequence[ServerPod]) -> bool:
        """True if there is something new to store. A version is good once every ready pod says so."""
        is_news = False
        for toolbox in rendered.toolboxes:
            known = self._by_toolbox.get(toolbox.target.metadata.uid)
            reports = [pod.report for pod in pods if pod.toolbox == toolbox.name and pod.ready]
            if known is None or not reports:
                continue
            for id, entry in toolbox.entries.items():
                if entry.owner.kind != TOOL.name or entry.problem:
                    continue
                if has_code_in_secret(entry):
                    known.pop(id, None)
                    continue
                metadata = entry.owner.metadata
                version = GoodVersion(metadata.uid, metadata.generation, entry.digest, dict(entry.body))
                said = (report and report.objects.get(id) for report in reports)
                if known.get(id) != version and all(
                    each and (each.digest, each.state) == (entry.digest, "ready") for each in said
                ):
                    known[id], is_news = version, True
        return is_news
