"""An optional base for the object behind an `@LLMProvider` handler."""

from abc import ABC, abstractmethod
from typing import Any


class LLMProviderBase(ABC):
    async def dispatch(self, operation: str, request: dict[str, Any]) -> dict[str, Any]:
        """Pass a request to the method for its operation."""
        match operation:
            case "response":
                return await self.get_response(request)
            case "embedding":
                return await self.get_embedding(request)
            case "audio_transcription":
                return await self.get_audio_transcriptions(request)
        raise ValueError(f"{type(self).__name__} cannot serve {operation!r}. Override dispatch() to add it.")

    @abstractmethod
    async def get_response(self, request: dict[str, Any]) -> dict[str, Any]: ...

    async def get_embedding(self, request: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} does not define get_embedding().")

    async def get_audio_transcriptions(self, request: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} does not define get_audio_transcriptions().")
