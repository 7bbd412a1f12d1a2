"""What every command shares: groups of options, notices on stderr, and errors that exit with 2."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from itertools import pairwise
from typing import Any

import typer
from typer.core import TyperCommand

from corate.cli import terminal
from corate.errors import CorateError
from corate.limits import respect_address_limit

_TAKE_SEVERAL = ("--user", "--rated", "--history", "--cart", "--item", "--exclude", "--exclude-pairs")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """After the source, read `--user 1 2` as `--user 1 --user 2`."""
        several = {name for each in self.params if each.multiple for name in each.opts if name in _TAKE_SEVERAL}
        words, repeated = list(args[:1]), None
        for before, word in pairwise(args):
            if word.startswith("-") and before not in several:
                repeated = word if word in several and not args[0].startswith("-") else None
            elif repeated and before != repeated:
                words.append(repeated)
            words.append(word)
        return super().parse_args(ctx, words)


def register(app: typer.Typer, function: Callable[..., None]) -> None:
    """Add a command. A parameter whose type is a dataclass stands for one option per field."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        else:
            parameters.append(parameter)
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters += [field for group in fields.values() for field in group.values()]

    @wraps(function)
    def run(**given: Any) -> None:
        terminal.attach()
        try:
            respect_address_limit()
            built = {name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in fields.items()}
            function(**given, **built)
        except CorateError as error:
            terminal.say(f"Error: {error}")
            raise typer.Exit(2) from None
        except MemoryError:
            terminal.say("Error: out of memory. Use fewer threads or a lighter model, such as --model knn.")
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            terminal.say("Stopped.")
            raise typer.Exit(130) from None

    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    app.command(cls=_Command)(run)
