"""Plugins that are data: alone, or beside code. `plugbay_host.declarative` runs what they declare."""

import re
from pathlib import Path
from typing import Any, Final

from plugbay_host.plugins.declared import ambrace
from plugbay_host.plugins.declared.skills import SKILL_NAME, read_skill
from plugbay_host.plugins.declared.specs import Declared
from plugbay_host.plugins.foreign import needs_porting
from plugbay_host.plugins.kinds.base import Kind, is_shipped
from plugbay_host.plugins.manifest import Manifest, ManifestError

# There is nothing to run, so the runner only has to answer the protocol.
_IDLE: Final = "plugbay_host.runtime.kinds.idle:launch"


class Declarations(Kind):
    name = "declarative"
    launcher = _IDLE
    keys = tuple(Declared.model_fields)
    beside_code = True

    def read(self, document: dict[str, Any]) -> Declared:
        return Declared.model_validate(document)

    def covers(self, manifest: Manifest, name: str) -> bool:
        roots = (f"{root}/" for root in manifest.specs[self.name].skills)
        return is_shipped(name) and any(
            name.startswith(root) or (name.endswith("/") and root.startswith(name)) for root in roots
        )


class Ambrace(Kind):
    name = ambrace.KIND
    launcher = "plugbay_host.runtime.kinds.ambrace:launch"
    manifest_name = ambrace.FILE_NAME
    common_name = True

    def parse(self, data: bytes, folder: Path) -> Manifest | None:
        return ambrace.parse(data, folder)

    def covers(self, manifest: Manifest, name: str) -> bool:
        may_be_shown = name.endswith("/") or re.search(ambrace.PAGE_FILE, name)
        return bool(manifest.specs[self.name].page and may_be_shown) and is_shipped(name)


class LoneSkill(Kind):
    name = "skill"
    launcher = _IDLE
    manifest_name = SKILL_NAME
    common_name = True

    def parse(self, data: bytes, folder: Path) -> Manifest:
        skill = read_skill(data, folder / SKILL_NAME, {})
        if not re.fullmatch(r"\w[\w-]*", skill.name, re.ASCII):
            raise ManifestError(
                f'{folder / SKILL_NAME}: name: is the plugin\'s id. Write it in ASCII, as in "release-notes".'
            )
        declared = Declared.model_construct(skills=["."])
        return Manifest(
            skill.name, name=skill.name, description=skill.description, specs={self.name: declared}
        )

    def covers(self, manifest: Manifest, name: str) -> bool:
        return is_shipped(name)


class OpenClaw(Kind):
    """Only recognised."""

    name = "openclaw"
    launcher = _IDLE
    manifest_name = "openclaw.plugin.json"

    def parse(self, data: bytes, folder: Path) -> Manifest:
        raise ManifestError(f"{folder / str(self.manifest_name)}: {needs_porting('OpenClaw')}")
