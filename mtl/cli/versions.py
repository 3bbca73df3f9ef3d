import click

from mtl.cli.console import json_option, megabytes, print_json, print_table

SERVED = {"eligible": "eligible", "rows": "top-ten rows", "short_lists": "short", "empty_lists": "empty"}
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
    rows = [
        (
            f"{one['version']}{' (live)' * (one['version'] == found['version'])}{' (rejected)' * one['rejected']}",
            one["created"],
            f"{one['counts']['items']:,}",
            f"{one['counts']['pins']:,}",
            *(f"{one['served'][key]:,}" if one["served"] else "" for key in SERVED),
            "" if one["top_ten_change"] is None else f"{one['top_ten_change']:.0%}",
            ", ".join(one["changed"]),
        )
        for one in found["versions"]
    ]
    print_table(("version", "created", "items", "pins", *SERVED.values(), "top ten moved", "changed"), rows)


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
@click.option("--to", "version", type=int, help="A kept version; by default the one that was live before.")
def rollback(location: str, version: int | None) -> None:
    """Make an earlier version live, and reject the later ones."""
    from mtl.job import upkeep

    click.echo(f"version {upkeep.rollback(location, version)} is live")


@click.command()
@index_argument
@click.option("--keep", type=click.IntRange(min=1), help="Keep only this many versions, however recent the others.")
@click.option("--hours", type=click.FloatRange(min=0), help="Also keep those that were live in the last so many hours.")
def prune(location: str, keep: int | None, hours: float | None) -> None:
    """Remove old versions and unfinished work. Without options, by the index's [retention]."""
    from mtl.job import upkeep

    removed = upkeep.prune(location, keep, hours)
    click.echo(f"removed versions {', '.join(map(str, removed))}" if removed else "no version to remove")
