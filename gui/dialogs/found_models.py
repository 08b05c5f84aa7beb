"""Look for the models that other programs have downloaded, and add those that the user ticks."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from engine_runner.formats.units import counted, format_bytes
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import AddModel, FoundModel
from gui.dialogs.checklist import Item, ask_checklist
from gui.runner_link import RunnerLink


async def ask_which_to_add(parent: QWidget, found: Sequence[FoundModel]) -> list[str]:
    """Gives their paths."""
    items = [
        Item(
            key=model.path,
            title=model.name or model.catalogue_id or model.path,
            is_ticked=True,
            remark=" · ".join(filter(None, (model.quantisation, format_bytes(model.bytes)))),
            detail=model.path,
            group=f"In {model.owner}" if model.owner else "In other folders",
        )
        for model in sorted(found, key=lambda model: (not model.owner, model.owner))
    ]
    title = f"Found {counted(len(found), 'model')}"
    lead = "Each is used where it is, and nothing is copied. Adding one reads its file once, to check it."
    paths = await ask_checklist(
        parent, title, lead, items, lambda count: f"Add {counted(count, 'model')}" if count else None
    )
    return paths or []


async def add_models(link: RunnerLink, paths: Sequence[str]) -> None:
    """One after another. A file that fails keeps no other from being added, and a pause ends them all."""
    failures = []
    for path in paths:
        try:
            await link.run(AddModel(path))
        except TrayError as error:
            if error.problem.code == Code.CANCELLED or len(paths) == 1:
                raise
            failures.append(error.problem.title)
    if failures:
        title = f"{len(failures)} of the {len(paths)} models could not be added."
        raise TrayError(Code.MODEL_UNREADABLE, title, "Any others are on your list.", tuple(failures))
