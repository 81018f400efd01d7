"""Writes the secure set-up: a broker's configuration, its certificate, and each machine's credentials."""

import ipaddress
import json
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final

from plugbay_host.cluster.broker import DOWN, UP
from plugbay_host.cluster.credentials import Credentials
from plugbay_host.errors import PlugbayError
from plugbay_host.files import write_atomically

HOST: Final = "host"
_CERTIFICATE_DAYS: Final = 3650


def write_setup(folder: Path, address: str, listen: str, workers: Mapping[str, Sequence[str]]) -> None:
    """Passwords and the certificate that are there already stay, so that a worker can be added."""
    folder = folder.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    certificate, key = folder / "broker.crt", folder / "broker.key"
    if not certificate.exists():
        _make_certificate(certificate, key, address)
    elif "does match" not in _openssl(
        "x509", "-noout", "-in", str(certificate), "-checkip" if _is_ip(address) else "-checkhost", address
    ):
        raise PlugbayError(
            f"{certificate}: was made for another address than {address}. Give that one, or delete the file, "
            "run this again, and copy every machine's .json file anew."
        )
    users = []
    for name, labels in {HOST: [], **workers}.items():
        path = folder / f"{name}.json"
        before = Credentials.read(path)
        login = Credentials(
            user=name,
            password=before.password if before else secrets.token_hex(32),
            certificate=certificate.read_text("ascii"),
            labels=list(labels),
        )
        write_atomically(path, login.model_dump_json(indent=2).encode(), 0o600)
        users.append(_user(login))
    lines = [
        "# Written by `plugbay cluster init`. It holds every password: keep it from plugins.",
        f"listen: {_quoted(listen)}",
        f"tls {{ cert_file: {_quoted(str(certificate))}, key_file: {_quoted(str(key))} }}",
        "authorization {",
        "  users: [",
        *users,
        "  ]",
        "}\n",
    ]
    write_atomically(folder / "nats.conf", "\n".join(lines).encode(), 0o600)


def _user(login: Credentials) -> str:
    own = f"{UP}.{login.user}"
    publish, subscribe = [own, *(f"{own}.{label}" for label in login.labels)], [f"{DOWN}.{login.user}"]
    if login.user == HOST:
        publish, subscribe = [f"{DOWN}.*"], [f"{UP}.>"]
    return (
        f"    {{ user: {_quoted(login.user)}, password: {_quoted(login.password)}\n"
        f"      permissions: {{ publish: {_quoted(publish)}, subscribe: {_quoted(subscribe)} }} }}"
    )


def _quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_ip(address: str) -> bool:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        return False
    return True


def _make_certificate(certificate: Path, key: Path, address: str) -> None:
    name = f"{'IP' if _is_ip(address) else 'DNS'}:{address}"
    command = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-days", str(_CERTIFICATE_DAYS), "-subj", "/CN=Plugbay broker"]
    command += ["-addext", f"subjectAltName={name}", "-addext", "keyUsage=digitalSignature,keyCertSign"]
    _openssl(*command, "-keyout", str(key), "-out", str(certificate))


def _openssl(*arguments: str) -> str:
    try:
        done = subprocess.run(
            ["openssl", *arguments], capture_output=True, text=True, umask=0o077, check=False
        )
    except FileNotFoundError:
        raise PlugbayError("openssl is needed for the broker's certificate. Install it.") from None
    if done.returncode and not done.stdout:  # Some versions also fail for a name that does not match.
        raise PlugbayError(f"openssl failed on the broker's certificate: {done.stderr}")
    return done.stdout
