"""The packages that one version of a plugin needs."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from plugbay_host.plugins.environments.known_imports import ALWAYS, KNOWN_IMPORTS
from plugbay_host.plugins.environments.requirements_file import RequirementsError, parse_requirements
from plugbay_host.plugins.snapshot import REQUIREMENTS_NAME, Snapshot
from plugbay_sdk.wording import MAX_REPORTED
lazy from plugbay_host.plugins.environments.imports import outside_imports

_OUR_SDK = {"maibot-plugin-sdk", "maibot-sdk", "plugbay", "plugbay-sdk"}
# Most plugins import none of these, and are spared being parsed.
_WORTH_PARSING = re.compile(
    rf"(?:from|import)[ \t][\w., \t]{{0,200}}?\b(?:{'|'.join(KNOWN_IMPORTS)}|src|compat)\b".encode()
)


@dataclass(frozen=True)
class Needs:
    # From the manifest, or else `requirements.txt`; normalised, such as "pillow>=10".
    declared: tuple[str, ...] = ()
    # Imported without being declared.
    supplied: tuple[str, ...] = ()
    # The modules of MaiBot itself that it imports, not being prepared to go without.
    maibot_internals: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(sorted((*self.declared, *self.supplied)))


def requirements_of(snapshot: Snapshot) -> Needs:
    """Runs no plugin code, but may parse it all: call it in a thread. Raises `RequirementsError`."""
    listed, warnings = [Requirement(text) for text in snapshot.manifest.packages], list[str]()
    if snapshot.requirements_data is not None:
        listed, warnings = parse_requirements(snapshot.requirements_data, snapshot.folder / REQUIREMENTS_NAME)
    declared = list(_applicable(listed, snapshot))
    imports = {}
    if any(map(_WORTH_PARSING.search, snapshot.modules.values())):
        imports = outside_imports(snapshot.modules, snapshot.folder.name)
    supplied = {
        KNOWN_IMPORTS[top]
        for module, guarded in imports.items()
        if (top := module.partition(".")[0]) in (ALWAYS if guarded else KNOWN_IMPORTS)
    }
    internals = sorted(module for module, guarded in imports.items() if is_maibot(module) and not guarded)
    if internals:
        warnings.append(
            f"It imports {', '.join(internals[:MAX_REPORTED])}: part of MaiBot itself, not of the plugin "
            "SDK 2.x. That code fails here until it is ported."
        )
    return Needs(
        declared=tuple(sorted(set(map(str, declared)))),
        supplied=tuple(sorted(supplied - {requirement.name for requirement in declared})),
        maibot_internals=tuple(internals),
        warnings=tuple(warnings[-MAX_REPORTED:]),
    )


def is_maibot(module: str) -> bool:
    return f"{module}.".startswith(("src.", "maibot_sdk.compat."))


def _applicable(listed: list[Requirement], snapshot: Snapshot) -> Iterator[Requirement]:
    for requirement in listed:
        name = canonicalize_name(requirement.name)
        # People list `asyncio` or `sqlite3`. What an index has under such a name is not what they mean.
        if name in _OUR_SDK or name in sys.stdlib_module_names:
            continue
        try:
            applies = requirement.marker is None or requirement.marker.evaluate()
        except (ValueError, KeyError) as error:
            raise RequirementsError(
                f"{snapshot.folder}: the condition on {name} cannot be evaluated ({error}). Correct it."
            ) from None
        if applies:
            requirement.name, requirement.marker = name, None
            yield requirement
