"""Importing a newer omp-ninfer release into the catalogue."""

import re

import msgspec
import yaml

from engine_runner.catalogue.lanes import FORMAT_VERSION, built_in, combine, imports_folder, without_outdated
from engine_runner.catalogue.lanes_import import rows_from_manifest
from engine_runner.download.addresses import is_address, shown
from engine_runner.download.fetch import read_address
from engine_runner.download.work import Work
from engine_runner.formats.text import read_text
from engine_runner.library.places import caller_path
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Imported
from engine_runner.system.files import write_atomically
from engine_runner.system.paths import Paths

_RELEASES = "https://raw.githubusercontent.com/alphastorm/omp-ninfer"


def import_manifest(paths: Paths, source: str, work: Work) -> Imported:
    """Installs nothing: the durable lanes then name the new release, for `engines upgrade` to take."""
    source = source.strip()
    if re.fullmatch(r"v\d+\.\d+\.\d+[\w.-]*", source) and not source.endswith(".json"):
        source = f"{_RELEASES}/{source}/releases/{source}/manifest.json"
    if is_address(source):
        name, text = shown(source), work.in_child(read_address, source)
    else:
        path = caller_path(source, work.caller)
        name, text = str(path), read_text(path).text
    ours = combine([built_in()])
    release, rows = rows_from_manifest(text, name, ours)
    combine([built_in(), rows])  # a file that could not be loaded again must not be written
    if not without_outdated(rows).lanes:
        raise TrayError(
            Code.BAD_MANIFEST,
            f"{release} is older than the release that NInfer Tray already pins.",
            "Upstream supports only its latest. To use an old one, add a set-up to your lanes.yaml.",
        )
    target = imports_folder(paths) / f"omp-ninfer-{release}.yaml"
    fields = {"version": FORMAT_VERSION, **msgspec.json.decode(msgspec.json.encode(rows))}
    write_atomically(target, yaml.safe_dump(fields, sort_keys=False).encode())
    return Imported(release, tuple(lane.id for lane in rows.lanes), str(target))
