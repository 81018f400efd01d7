"""`say`, `chat` and `call`."""

import json
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

from plugbay_host.cli.client import Client, DaemonGone
from plugbay_host.cli.options import HERE, HomeOption, PluginArgument
from plugbay_host.cli.output import print_error, print_json, print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.terminal import printable, printable_json

_PROMPT = "you> "
_ERASE_LINE = "\r\x1b[K"
_NO_ANSWER = "(no reply)"
_LOOK_SECONDS = 0.3

commands = typer.Typer()


@commands.command()
def say(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="The message.")], home: HomeOption = HERE
) -> None:
    """Send the bot one message as its operator, and print the replies."""
    if not _exchange(Client(home), " ".join(text), interactive=False):
        raise typer.Exit(1)


@commands.command()
def chat(home: HomeOption = HERE) -> None:
    """Chat with the bot as its operator, line by line, until Ctrl-D."""
    client = Client(home)
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    later = client.stream("chat", "stream")
    if interactive:
        # Importing it gives `input` line editing and history.
        import readline  # noqa: F401

        typer.secho("You are chatting as the operator. Ctrl-D leaves.", dim=True)
    # Leaving by an exception lets readline put the terminal back as it was.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_print_later_messages, args=(later, interactive), daemon=True).start()
    all_handled = True
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if text := input(_PROMPT if interactive else "").removeprefix("\ufeff").strip():
                all_handled &= _exchange(client, text, interactive=interactive)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if interactive:
        print()
    elif not all_handled:
        raise typer.Exit(1)


@commands.command()
def call(
    plugin: PluginArgument,
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments, as an object.")] = "{}",
    home: HomeOption = HERE,
) -> None:
    """Call a plugin's tool and print the result as JSON."""
    example = """Write them as one JSON object, such as '{"name": "value"}'."""
    try:
        args = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise PlugbayError(f"The arguments are not JSON ({error}). {example}") from None
    if not isinstance(args, dict):
        raise PlugbayError(f"The arguments have no names. {example}")
    print_json(Client(home).post("plugins", plugin, "tools", tool, body=args)["result"])


def _exchange(client: Client, text: str, *, interactive: bool) -> bool:
    """False if handling the message failed."""
    with _announcing_confirmations(client):
        said = client.post("chat", "messages", body={"text": text})
    for reply in said["replies"]:
        _print_message(reply, interactive)
    if said["error"]:
        print_error(said["error"])
    elif not said["replies"]:
        typer.secho(printable(said["notice"] or _NO_ANSWER), dim=True, err=True)
    return not said["error"]


@contextmanager
def _announcing_confirmations(client: Client) -> Iterator[None]:
    """A turn that waits for the operator's yes would otherwise look like a hang."""
    answered, told = threading.Event(), set()

    def watch() -> None:
        with suppress(PlugbayError):
            while not answered.wait(_LOOK_SECONDS):
                for asked in client.get("confirmations"):
                    if asked["user_id"] == "operator" and asked["id"] not in told:
                        told.add(asked["id"])
                        notice = (
                            f"{asked['plugin_id']} waits to run {asked['tool']} "
                            f"{printable_json(asked['arguments'])[:500]}\n"
                            f"In another terminal, run `plugbay confirm {asked['id']}` (or --deny)."
                        )
                        typer.secho(printable(notice), fg="yellow", err=True)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        answered.set()


def _print_message(message: dict[str, Any], interactive: bool) -> None:
    text = message.get("processed_plain_text", "")
    if interactive:
        print(_ERASE_LINE + typer.style("bot>", fg="cyan"), printable(text, newline="\n     "), flush=True)
    else:
        print_text(text)


def _print_later_messages(messages: Iterator[dict[str, Any]], interactive: bool) -> None:
    with suppress(DaemonGone):
        for message in messages:
            _print_message(message, interactive)
            if interactive:
                import readline

                # Until the next key is pressed, the buffer still holds the line last entered.
                typed = readline.get_line_buffer()
                print(_PROMPT, "" if typed.endswith("\n") else typed, sep="", end="", flush=True)
