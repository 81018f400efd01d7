"""`import-settings`."""

import os

import typer

from plugbay_host.cli.options import HERE, HomeOption
from plugbay_host.cli.output import print_problem, print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
lazy from plugbay_host.maibot_settings import convert

commands = typer.Typer()


@commands.command()
def import_settings(home: HomeOption = HERE) -> None:
    """Write plugbay.toml from the settings of the MaiBot in this folder."""
    place = Home(home)
    text, left = convert(place)
    try:
        # It holds the providers' keys.
        descriptor = os.open(place.settings_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise PlugbayError(f"{place.settings_file}: exists already. Move it away to import anew.") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    for problem in left:
        print_problem("warning", problem, err=True)
    print_text(f"Wrote {place.settings_file}. Next: plugbay doctor")
