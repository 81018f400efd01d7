import pytest

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.environments import RequirementsError, requirements_of
from plugbay_host.plugins.snapshot import take_snapshot

GUARDED = "try:\n    import {}\nexcept ImportError:\n    {}\n"


@pytest.fixture
def needs(plugins):
    def of(top="", files=None, **fields):
        return requirements_of(take_snapshot(plugins.write("a.b", top=top, files=files, **fields)))

    return of


def test_requirements_are_read_as_people_save_them(needs):
    text = (
        "\ufeff# 依赖\r\n-i https://user:secret@mirror.example/simple\r\nPillow >= 10  # 图片\r\n\r\n"
        "httpx[socks]==0.28.1 \\\r\n  --hash=sha256:00\r\npywin32; sys_platform == 'win32'\r\n"
        "asyncio\r\nmaibot-plugin-sdk>=2\r\n-r /etc/hostname"
    )
    found = needs(files={"requirements.txt": text})
    assert found.declared == ("httpx[socks]==0.28.1", "pillow>=10")
    assert [warning.split(": ")[1] for warning in found.warnings] == ["line 2", "line 10"]
    assert "secret" not in str(found)


@pytest.mark.parametrize(
    "line",
    [
        "./lib",
        "/etc/hostname",
        "a @ file:///a",
        "git+https://a.example/a",
        "a.tar.gz",
        "a --pre",
        "a===${HOME}",
    ],
)
def test_a_requirement_is_only_a_name_and_a_range(needs, line):
    with pytest.raises(RequirementsError, match=r"requirements\.txt: line 2 "):
        needs(files={"requirements.txt": f"httpx\n{line}\n"})


@pytest.mark.parametrize("name", ["requirements.txt", "wheels", "wheels/a-1-py3-none-any.whl"])
def test_no_link_is_followed(plugins, needs, tmp_path, name):
    link = plugins.folder("a.b") / name
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path)
    with pytest.raises(PlugbayError, match="is a link"):
        needs()


def test_the_manifest_comes_before_requirements_and_the_table(needs):
    pillow = [{"type": "python_package", "name": "Pillow", "version_spec": "<11"}]
    found = needs("import PIL.Image, httpx", {"requirements.txt": "./junk"}, dependencies=pillow)
    assert (found.declared, found.supplied) == (("pillow<11",), ("httpx",))


@pytest.mark.parametrize(
    ("top", "files", "supplied"),
    [
        ("import unheard_of, pydantic", {}, ()),
        ("def later():\n    from PIL import Image", {}, ("pillow",)),
        ("from .a import b", {"a/b.py": "from .. import c", "c.py": "import aiohttp"}, ("aiohttp",)),
        ("", {"tests/test_a.py": "import httpx", "convert.py": "import pandas"}, ()),
        ("__import__", {"parts/a.py": "import httpx", "tests/a.py": "import pandas"}, ("httpx",)),
        ("from . import openai", {"openai.py": ""}, ()),
        ("from . import openai", {"openai.py": "import openai"}, ("openai",)),
        ("sys.path.append('.')\nimport mcp", {"mcp/__init__.py": "import httpx"}, ("httpx",)),
        (GUARDED.format("aiohttp, scipy", "pass"), {}, ("aiohttp",)),
        (GUARDED.format("scipy", "raise"), {}, ("scipy",)),
        ("if TYPE_CHECKING:\n    import numpy", {}, ()),
    ],
)
def test_only_known_packages_that_running_code_imports_are_supplied(needs, top, files, supplied):
    assert needs(top, files).supplied == supplied


def test_maibot_internals_are_named_unless_guarded(needs):
    found = needs("from src.common.logger import get_logger\n" + GUARDED.format("src.chat", "pass"))
    assert found.maibot_internals == ("src.common.logger",)
    assert "src.common.logger" in found.warnings[0]
