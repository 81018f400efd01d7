"""The only packages that are installed without being declared, by import name.

A name is never guessed, because anybody can publish a package under a name that some plugin imports.
Add a row only after checking that the package is the one its import name is known for.
"""

from typing import Final

# MaiBot has these, so even a plugin that guards the import works fully only with them.
ALWAYS: Final = {
    "PIL": "pillow",
    "aiohttp": "aiohttp",
    "anyio": "anyio",
    "certifi": "certifi",
    "charset_normalizer": "charset-normalizer",
    "cryptography": "cryptography",
    "fastapi": "fastapi",
    "httpx": "httpx",
    "json_repair": "json-repair",
    "jsonschema": "jsonschema",
    "multidict": "multidict",
    "openai": "openai",
    "packaging": "packaging",
    "pypinyin": "pypinyin",
    "rapidfuzz": "rapidfuzz",
    "requests": "requests",
    "rich": "rich",
    "starlette": "starlette",
    "structlog": "structlog",
    "tomlkit": "tomlkit",
    "urllib3": "urllib3",
    "uvicorn": "uvicorn",
    "watchfiles": "watchfiles",
    "yarl": "yarl",
}

# These are large, or mostly serve to reach MaiBot's internals, or may be missing under MaiBot too.
# A plugin that is prepared to go without one does.
UNLESS_GUARDED: Final = {
    "aiohttp_socks": "aiohttp-socks",
    "bs4": "beautifulsoup4",
    "ddgs": "ddgs",
    "jieba": "jieba",
    "maim_message": "maim-message",
    "mcp": "mcp",
    "numpy": "numpy",
    "pandas": "pandas",
    "playwright": "playwright",
    "scipy": "scipy",
    "sqlalchemy": "sqlalchemy",
    "sqlmodel": "sqlmodel",
    "tomli": "tomli",
    "websockets": "websockets",
    "yaml": "pyyaml",
}

KNOWN_IMPORTS: Final = ALWAYS | UNLESS_GUARDED
