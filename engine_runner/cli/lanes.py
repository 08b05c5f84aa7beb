"""`lanes`: the catalogue of engines, models and profiles that belong together."""

from typing import Annotated

import msgspec
import typer

from engine_runner.cli.arguments import AsJson
from engine_runner.cli.output import err, out, print_columns
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.flows.setup import describe_computer
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.library import ImportManifest, ShowLane
from engine_runner.protocol.setup import LaneOffer, Survey, SurveySetup
from engine_runner.system.paths import Paths

app = typer.Typer(name="lanes", help="The published set-ups, and your own.", no_args_is_help=True)


@app.command(name="list")
def list_lanes(as_json: AsJson = False) -> None:
    """List the lanes, and say which suit this machine."""
    survey = Client().call(SurveySetup())
    if as_json:
        print_json(
            [
                msgspec.to_builtins(lane) | {"recommended": lane.id == survey.recommended}
                for lane in survey.lanes
            ]
        )
        return
    err.print(f"This machine: {describe_computer(survey.machine)}")
    rows = [(lane.id, format_bytes(lane.download_bytes), _verdict(lane, survey)) for lane in survey.lanes]
    print_columns([("Lane", "Download", "Here"), *rows], text_columns=(0, 2))


@app.command()
def show(lane: str, as_json: AsJson = False) -> None:
    """Print a lane with its pins and where each came from, in the form of lanes.yaml."""
    import yaml

    rows = Client().call(ShowLane(lane))
    if as_json:
        print_json(rows)
    else:
        out.print(yaml.safe_dump(rows, sort_keys=False, allow_unicode=True).rstrip())


@app.command(name="import")
def import_manifest(
    manifest: Annotated[str, typer.Argument(help="A manifest.json's path or URL, or a tag such as v0.21.0.")],
) -> None:
    """Point the durable lanes at a newer omp-ninfer release. It installs nothing."""
    imported = Client().call(ImportManifest(manifest))
    out.print(f"Imported {imported.release} for {', '.join(imported.lanes)} into {imported.path}")
    err.print("On one of these lanes, `ninfer-tray engines upgrade` now takes it.")


@app.command()
def path() -> None:
    """Print where your own lanes go."""
    out.print(str(Paths.current().lanes))


def _verdict(lane: LaneOffer, survey: Survey) -> str:
    if survey.current and survey.current.lane == lane.id:
        return "In use, and recommended." if lane.id == survey.recommended else "In use."
    if lane.obstacle:
        return f"No. {lane.obstacle}"
    if lane.missing:
        return f"Yes, once you have installed {'; '.join(lane.missing)}"
    return f"{'Recommended' if lane.id == survey.recommended else 'Yes'}. {lane.note}".strip()
