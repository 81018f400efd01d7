from plugbay_sdk import Field, Plugin, PluginConfigBase, Tool


class Notes(PluginConfigBase):
    """What is kept."""

    max_length: int = Field(default=500, ge=1, description="Longer notes are cut")


class Settings(PluginConfigBase):
    notes: Notes = Notes()


class Notebook(Plugin):
    config_model = Settings

    @Tool()
    async def write_note(self, topic: str, text: str) -> str:
        """Keep a note for later.

        Args:
            topic: A word or two to find it by.
            text: What to remember.
        """
        await self.ctx.store.set(topic, text[: self.config.notes.max_length])
        return "Noted."

    @Tool()
    async def read_note(self, topic: str) -> str:
        """Read the note on a topic."""
        return str(await self.ctx.store.get(topic, "There is no such note."))


def create_plugin() -> Notebook:
    return Notebook()
