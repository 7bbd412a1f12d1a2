"""The commands, put together."""

from typing import Annotated

import typer

import corate
from corate.cli import compile, demo, evaluate, fit, info, page, questions, recommend, results, serve
from corate.cli.command import register

app = typer.Typer(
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


for _command in (
    demo.demo,
    info.info,
    fit.fit,
    recommend.recommend,
    page.page,
    questions.similar,
    questions.rank,
    questions.audience,
    questions.predict,
    questions.explain,
    questions.search,
    questions.vectors,
    evaluate.evaluate,
    evaluate.study,
    serve.serve,
    results.results,
    compile.compile,
):
    register(app, _command)
