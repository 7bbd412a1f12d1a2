"""The commands, put together."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import corate
from corate.cli import compile, demo, evaluate, fit, info, page, questions, recommend, results, serve
from corate.cli.command import register

# A site's own verbs come first.
_SECTIONS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start": (demo.demo, info.info),
    "Recommend": (recommend.recommend, questions.similar, questions.rank, page.page, questions.search),
    "Run a site": (serve.serve, results.results, fit.fit, evaluate.evaluate),
    "More": (
        questions.audience,
        questions.explain,
        questions.predict,
        questions.vectors,
        evaluate.study,
        compile.compile,
    ),
}


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands by section, each with the whole first sentence of its help."""
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            names = [command.__name__ for command in commands]
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(limit=200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Commands,
    help="From a file of who rated or bought what to explained recommendations. Start with: corate demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"corate {corate.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


for _section in _SECTIONS.values():
    for _command in _section:
        register(app, _command)
