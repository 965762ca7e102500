from pathlib import Path

import click

from microtick.cli import options
from microtick.cli.common import FILE, STDOUT, show, write_output
from microtick.system import progress


@click.command("report")
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="RESULT.json...")
@options.product(metavar="FILE.html", help="The page to write.")
def command(files: tuple[Path, ...], output: Path) -> None:
    """Write results as one self-contained HTML page."""
    with progress.step("Drawing"):
        from microtick.reporting.html import page_of

        written = write_output(output, page_of(files, output))
    if written and output != STDOUT:
        show(f"Wrote {output}")
