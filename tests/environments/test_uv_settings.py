"""The operator's own uv and pip settings, against the real uv."""

import pytest

from plugbay_host.plugins.environments.index_settings import IndexSettings
from plugbay_host.plugins.environments.uv import Uv, advice
from plugbay_host.settings.packages import PackageSettings
from wheels import write_wheel


@pytest.fixture
def uv_toml(tmp_path, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "config"))
    path = tmp_path / "config/uv/uv.toml"
    path.parent.mkdir(parents=True)
    return path


def variables():
    return IndexSettings(PackageSettings()).variables


async def install(tmp_path):
    (tmp_path / "wanted.txt").write_text("lib")
    uv = Uv([], PackageSettings(), lambda _: None)
    return await uv.install(tmp_path / "wanted.txt", tmp_path / "packages")


@pytest.mark.parametrize("text", ['# index-url = "old"', 'index-strategy = "first-index"'])
def test_pips_mirror_stays_unless_uv_names_an_index(uv_toml, index, monkeypatch, text):
    uv_toml.write_text(text)
    assert variables()["UV_DEFAULT_INDEX"] == index.url
    monkeypatch.setenv("UV_CONFIG_FILE", str(uv_toml))
    assert variables()["UV_DEFAULT_INDEX"] == index.url


@pytest.mark.parametrize("text", ['index-url = "u"', 'pip.index-url = "u"', '[[index]]\nurl = "u"'])
def test_uvs_index_wins_unless_its_settings_are_off(uv_toml, index, monkeypatch, text):
    uv_toml.write_text(text)
    assert "UV_DEFAULT_INDEX" not in variables()
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert variables()["UV_DEFAULT_INDEX"] == index.url


def test_pips_rule_is_kept_from_uvs_private_index(index, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.url}/more")
    assert variables()["UV_INDEX_STRATEGY"] == "unsafe-best-match"
    monkeypatch.setenv("UV_INDEX", f"{index.url}/private")
    assert "UV_INDEX_STRATEGY" not in variables()


def test_pips_certificate_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("PIP_CERT", "~/ca.pem")
    assert variables()["SSL_CERT_FILE"] == str(tmp_path / "ca.pem")


async def test_packages_are_never_links_into_the_cache(uv_toml, index, tmp_path):
    write_wheel(index.folder, "lib", "1.0")
    uv_toml.write_text('link-mode = "symlink"')
    assert await install(tmp_path) is None
    modules = list((tmp_path / "packages").rglob("*.py"))
    assert modules and not any(path.is_symlink() for path in modules)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("broken = [", "Correct that file"),
        ("offline = true", "uv is set to be offline"),
        ("pip.require-hashes = true", "Switch off uv's require-hashes"),
        ('cache-dir = "/dev/null/cache"', "Let the host write there"),
    ],
)
async def test_a_setting_that_stops_uv_is_named(uv_toml, tmp_path, monkeypatch, text, fix):
    if "cache-dir" in text:
        monkeypatch.delenv("UV_CACHE_DIR")
    uv_toml.write_text(text)
    assert advice(await install(tmp_path), PackageSettings()).startswith(fix)


def test_a_refused_login_is_not_blamed_on_the_plugin():
    complaint = (
        "No solution found when resolving dependencies hint: An index URL (http://localhost/simple) "
        "could not be queried due to a lack of valid authentication credentials (401 Unauthorized)"
    )
    assert "credentials" in advice(complaint, PackageSettings())
