"""The steps that the packages share."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from build_scripts.environment import CHECKOUT, LOCK, Environment, SetupError, say
from build_scripts.packages.frozen.layout import LICENCE

RECIPES = Path(__file__).parent
_PYINSTALLER = "pyinstaller>=6.11,<7"


class Workshop:
    """A build's empty folder under build/. Its packages go to `output`, and to dist/ once proven."""

    def __init__(self, kind: str, environment: Environment) -> None:
        self.kind = kind
        self.python = environment.python
        self.folder = CHECKOUT / "build" / kind
        self.output = self.folder / "output"
        self._uv = environment.scripts / "uv"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.output.mkdir(parents=True)

    def run(self, doing: str, *command: str | Path, env: Mapping[str, str] | None = None) -> None:
        say(f"== {doing}")
        started = time.monotonic()
        if subprocess.call(
            command, cwd=CHECKOUT, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL
        ):
            raise SetupError(f"{doing} failed; the reason is above. Nothing was put in dist.")
        say(f"   {time.monotonic() - started:.0f} s")

    def build_wheel(self, folder: Path) -> Path:
        """With the sdist. The wheel is made from that, which shows that the sdist lacks nothing."""
        self.run("Building the sdist and wheel", self._uv, "build", "-q", "-p", self.python, "-o", folder)
        (folder / ".gitignore").unlink(missing_ok=True)
        return next(folder.glob("*.whl"))

    def freeze(
        self, python: Sequence[str | Path], site: str, platform: Sequence[str] = ()
    ) -> tuple[Path, str]:
        """Gives the program folder and the version.

        `python` runs the Python that the app is to carry, `site` is where its environments keep packages,
        and `platform` describes it to uv if it is not this one.
        """
        wheel, packages = self.build_wheel(self.folder / "wheel"), self.folder / "env" / site
        install: tuple[str | Path, ...] = (
            self._uv,
            "pip",
            "install",
            "-q",
            "-p",
            self.python,
            "--target",
            packages,
            *platform,
        )
        self.run(
            "Installing it in a clean environment",
            *install,
            "--constraint",
            CHECKOUT / LOCK,
            wheel,
            _PYINSTALLER,
        )
        shutil.copytree(RECIPES, packages / "build_scripts" / "packages")
        shutil.copy(RECIPES.parent / "__init__.py", packages / "build_scripts")
        # Relative paths mean the same under Wine.
        arguments = [path.relative_to(CHECKOUT) for path in (RECIPES / "freezer.py", self.folder)]
        self.run("Freezing, which takes minutes", *python, "-P", *arguments)
        program = self.folder / "ninfer-tray"
        shutil.copy(CHECKOUT / "LICENSE", program / LICENCE)
        return program, wheel.name.split("-")[1]

    def prove(self) -> None:
        offline = (
            [self.python, RECIPES.parent / "offline.py"]
            if (sys.platform == "linux" and self.kind != "wheel")
            else []
        )
        proof = ["-m", "pytest", "-v", "--tb=short", f"tests/packages/prove_{self.kind}.py"]
        # With CI set, a missing test bed fails the proof instead of skipping it.
        variables = {"TRAY_PACKAGES": str(self.output), "CI": "true"}
        self.run("Trying out what was built", *offline, self.python, *proof, env=variables)

    def deliver(self) -> list[Path]:
        (CHECKOUT / "dist").mkdir(exist_ok=True)
        return [path.replace(CHECKOUT / "dist" / path.name) for path in sorted(self.output.iterdir())]
