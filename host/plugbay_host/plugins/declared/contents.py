"""What one version of a plugin declares."""

from collections.abc import Iterator

from plugbay_host.plugins.declared.skills import Skill, read_skills
from plugbay_host.plugins.declared.specs import Declared
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.plugins.snapshot import Snapshot


def declared_in(manifest: Manifest) -> list[Declared]:
    return [spec for spec in manifest.specs.values() if isinstance(spec, Declared)]


def skills_of(snapshot: Snapshot, declared: Declared) -> list[Skill]:
    """Raises `ManifestError`."""
    # Where a SKILL.md is the manifest, the snapshot keeps it as that.
    files = snapshot.sources | {snapshot.manifest.file: snapshot.manifest_data or b""}
    return read_skills(declared.skills, files, snapshot.folder)


def instructions_in(snapshot: Snapshot) -> Iterator[str]:
    """Names each text that it would put before the agent. Raises `ManifestError`."""
    for declared in declared_in(snapshot.manifest):
        yield from (f"prompt {prompt.id}" for prompt in declared.prompts)
        yield from (f"persona {persona.id}" for persona in declared.personas)
        yield from (f"skill {skill.name}" for skill in skills_of(snapshot, declared))
        # The other channels need a capability.
        yield from (f"source {source.id}" for source in declared.sources if "context" in source.channels)
