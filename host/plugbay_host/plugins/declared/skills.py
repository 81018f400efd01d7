"""Folders with a `SKILL.md`: YAML front matter that says when to use the skill, then its instructions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Final

from pydantic import Field, ValidationError
lazy import yaml

from plugbay_host.documents import decode
from plugbay_host.plugins.declared.fields import Id, Spec
from plugbay_host.plugins.manifest import ManifestError
from plugbay_sdk.wording import field_problems

SKILL_NAME: Final = "SKILL.md"
MAX_SKILLS: Final = 200
MAX_FRONT_MATTER: Final = 8192

_FRONT_MATTER: Final = re.compile(r"\s*+(---[ \t]*\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FORM: Final = 'Start it with the lines "---", "name: ...", "description: ..." and "---".'


class _FrontMatter(Spec):
    name: Id
    description: Annotated[str, Field(min_length=1, max_length=1024)]


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    instructions: str = field(repr=False)
    # The other files of its folder, by their path in it.
    files: Mapping[str, bytes] = field(repr=False)


def read_skill(data: bytes, path: Path, files: Mapping[str, bytes]) -> Skill:
    """Raises `ManifestError`. Without a `name`, it has its folder's."""
    text = decode(data, path, ManifestError).replace("\r\n", "\n")
    if not (found := _FRONT_MATTER.match(text)) or found.end() > MAX_FRONT_MATTER:
        raise ManifestError(
            f"{path}: has no front matter in its first {MAX_FRONT_MATTER:,} characters. {_FORM}"
        )
    try:
        # This loader builds only text, lists and maps.
        raw = yaml.load(text[: found.end(1)], yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ManifestError(
            f'{path}: line {line}: {error.problem}. Correct the YAML there: text with ": " goes in "quotes".'
        ) from None
    except yaml.YAMLError, RecursionError:
        raise ManifestError(
            f"{path}: its front matter has control characters or is nested too deeply."
        ) from None
    if not isinstance(raw, dict):
        raise ManifestError(f"{path}: its front matter has no keys. {_FORM}")
    try:
        about = _FrontMatter.model_validate({"name": path.parent.name} | raw)
    except ValidationError as error:
        raise ManifestError(f"{path}: {field_problems(error)}. Correct its front matter.") from None
    return Skill(about.name, " ".join(about.description.split()), text[found.end() :].strip(), files)


def read_skills(roots: Iterable[str], sources: Mapping[str, bytes], folder: Path) -> list[Skill]:
    """From a snapshot's files. A root is one skill's folder, or holds several."""
    places = sorted(path.parent for path in map(PurePosixPath, sources) if path.name == SKILL_NAME)
    wanted: list[PurePosixPath] = []
    for root in map(PurePosixPath, roots):
        found = [root] if root in places else [place for place in places if place.parent == root]
        if not found:
            raise ManifestError(
                f"{folder / root}: the manifest lists it under `skills`, but neither it nor a folder in it "
                f"has a {SKILL_NAME}. Add one; links are not followed."
            )
        wanted += found
    if len(wanted) > MAX_SKILLS:
        raise ManifestError(f"{folder}: has more than {MAX_SKILLS} skills. Split the plugin.")
    skills: dict[str, Skill] = {}
    for place in dict.fromkeys(wanted):
        prefix = f"{place}/" if place.parts else ""
        files = {name.removeprefix(prefix): data for name, data in sources.items() if name.startswith(prefix)}
        path = folder / place / SKILL_NAME
        skill = read_skill(files.pop(SKILL_NAME), path, files)
        if skills.setdefault(skill.name, skill) is not skill:
            raise ManifestError(f"{path}: name: another skill is called {skill.name!r} too. Rename one.")
    return list(skills.values())
