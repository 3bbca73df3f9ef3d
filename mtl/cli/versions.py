from typing import Any

import click

from mtl.cli.console import json_option, megabytes, print_json, print_table

SERVED = {"rows": "top-ten rows", "short_lists": "short", "empty_lists": "empty"}
index_argument = click.argument("location", metavar="INDEX")


@click.command()
@index_argument
@json_option
def status(location: str, as_json: bool) -> None:
    """List an index's versions, what changed in each and how much the lists moved."""
    from mtl.job import upkeep

    found = upkeep.status(location)
    if as_json:
        return print_json(found)
    click.echo(f"{found['output']}: format {found['format']}, {megabytes(found['bytes'])}")
    rows = [row for version in found["versions"] for row in _rows(version, found["version"])]
    header = ["version", "created", "items", "pins", "eligible", "shelf", *SERVED.values(), "top ten moved", "changed"]
    if all(len(version["shelves"] or ()) < 2 for version in found["versions"]):
        header.remove("shelf")
    print_table(header, [[row.get(column, "") for column in header] for row in rows])


def _rows(version: dict[str, Any], live: int) -> list[dict[str, str]]:
    """A row for each shelf of a version, by column. The first also holds what the shelves share."""
    shelves = version["shelves"] or {"": version["served"]}  # older formats name no shelves
    rows = [
        {"shelf": shelf} | {column: f"{figures[key]:,}" for key, column in SERVED.items() if figures}
        for shelf, figures in shelves.items()
    ]
    marks = " (live)" * (version["version"] == live) + " (rejected)" * version["rejected"]
    if version["build"] != version["version"]:
        marks += f" (lists of {version['build']})"
    rows[0] |= {
        "version": f"{version['version']}{marks}",
        "created": version["created"],
        "items": f"{version['counts']['items']:,}",
        "pins": f"{version['counts']['pins']:,}",
        "eligible": f"{version['served']['eligible']:,}" if version["served"] else "",
        "top ten moved": "" if version["top_ten_change"] is None else f"{version['top_ten_change']:.0%}",
        "changed": ", ".join(version["changed"]),
    }
    return rows


@click.command()
@index_argument
@json_option
def verify(location: str, as_json: bool) -> None:
    """Check every chunk of every kept version."""
    from mtl.job import upkeep

    faults = upkeep.verify(location)
    if as_json:
        print_json({"ok": not faults, "faults": faults})
    else:
        click.echo("\n".join(faults) or "every chunk is intact")
    if faults:
        raise click.ClickException(f"the index has {len(faults)} damaged parts; `mtl run` rebuilds them")


@click.command()
@index_argument
@click.option("--to", "version", type=int, help="A kept version; by default the last one with other lists.")
@click.option("--with-rules", is_flag=True, help="Also return to that version's stock, scopes, groups and pairs.")
def rollback(location: str, version: int | None, with_rules: bool) -> None:
    """Make an earlier version's lists live under today's rules, and reject the later ones."""
    from mtl.job import upkeep

    click.echo(f"version {upkeep.rollback(location, version, with_rules)} is live")


@click.command()
@index_argument
@click.option("--keep", type=click.IntRange(min=1), help="Keep only this many versions, however recent the others.")
@click.option("--hours", type=click.FloatRange(min=0), help="Also keep those that were live in the last so many hours.")
def prune(location: str, keep: int | None, hours: float | None) -> None:
    """Remove old versions and unfinished work. Without options, by the index's [retention]."""
    from mtl.job import upkeep

    removed = upkeep.prune(location, keep, hours)
    click.echo(f"removed versions {', '.join(map(str, removed))}" if removed else "no version to remove")
