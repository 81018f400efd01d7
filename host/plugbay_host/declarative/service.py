"""Adds what a candidate's manifest declares to its components. A fault in any of it fails the load."""

import asyncio
from collections.abc import Iterator

from plugbay_host.agent.service import Agent
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.declarative.acting import Acting
from plugbay_host.declarative.skills import Skills
from plugbay_host.declarative.sources import Sources
from plugbay_host.declarative.subscriptions import Subscriptions
from plugbay_host.declarative.voices import Voices
from plugbay_host.declarative.workflows import Workflows
from plugbay_host.plugins.declared.contents import declared_in, skills_of
from plugbay_host.plugins.declared.skills import Skill
from plugbay_host.plugins.declared.specs import Declared, doubts
from plugbay_host.plugins.manifest import MANIFEST_NAME
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.tools import Tools
from plugbay_host.runtime.components import BadDeclaration, Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.choices import Choices
from plugbay_host.store.database import Database
from plugbay_host.store.deliveries import Deliveries
from plugbay_host.store.runs import Runs


class Declarative:
    def __init__(
        self, database: Database, catalog: Catalog, capabilities: Capabilities, tools: Tools, agent: Agent
    ) -> None:
        chat, acting = agent.chat, Acting(catalog, capabilities)
        self._stores = choices, runs, deliveries = Choices(database), Runs(database), Deliveries(database)
        subscriptions = Subscriptions(choices, chat.outbound)
        self.workflows = Workflows(catalog, chat.chats, acting, subscriptions, runs)
        self._voices = Voices(catalog, chat, choices, agent.prompts)
        self._skills = Skills(catalog, tools, agent.prompts)
        self._sources = Sources(catalog, agent, acting, subscriptions, deliveries)
        # First, so that the other checks see these components too.
        catalog.slow_checks.insert(0, self._declare)

    async def purge(self, plugin_id: str) -> None:
        for store in self._stores:
            await store.purge(plugin_id)

    async def _declare(self, candidate: Generation) -> None:
        snapshot, manifest = candidate.snapshot, candidate.manifest
        path = snapshot.folder / manifest.file
        for declared in declared_in(manifest):
            for field, capability in declared.needs():
                if capability not in manifest.capabilities:
                    raise BadDeclaration(f"{path}: {field}: needs {capability!r}. Add it to `capabilities`")
            for doubt in doubts(declared) if manifest.file == MANIFEST_NAME else ():
                candidate.warn(f"{path}: {doubt}")
            skills = await asyncio.to_thread(skills_of, snapshot, declared)
            try:
                for each in self._components(candidate, declared, skills):
                    if candidate.components.setdefault(each.key, each) is not each:
                        raise BadDeclaration(
                            f"there are two of the {each.type.lower()} {each.name!r}. Rename one"
                        )
            except BadDeclaration as error:
                raise BadDeclaration(f"{path}: {error}") from None

    def _components(
        self, candidate: Generation, declared: Declared, skills: list[Skill]
    ) -> Iterator[Component]:
        yield from self._voices.components(candidate, declared.prompts, declared.personas)
        yield from self._skills.components(candidate, skills)
        for source in declared.sources:
            yield from self._sources.components(candidate, source)
        for workflow in declared.workflows:
            yield from self.workflows.components(candidate, workflow)
