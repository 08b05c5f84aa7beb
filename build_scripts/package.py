"""Build a package, try it out, and put it in dist: `python build_scripts/package.py wheel|windows|linux`."""

import argparse
import hashlib
import shutil
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from build_scripts import system_packages
from build_scripts.environment import CHECKOUT, Environment, SetupError
from build_scripts.packages import recipes
from build_scripts.packages.workshop import Workshop
from build_scripts.test import install_command

_RECIPES = {"wheel": recipes.wheel, "windows": recipes.windows, "linux": recipes.linux}


def _offer_system_packages(kind: str, python: Path, assume_yes: bool) -> None:
    """The test beds' programs, since the packages are tried out on those."""
    command = install_command(python)
    if kind == "windows" and shutil.which("apt-get") and not shutil.which("makensis"):
        command = [*(command or ["apt-get", "install", "-y", "--no-install-recommends"]), "nsis"]
    reason = "Building and trying out this package needs system packages. To install:"
    if command and (prefix := system_packages.permission(command, reason, assume_yes)) is not None:
        system_packages.install(prefix, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=_RECIPES, help="wheel and sdist; installer and zip; or Linux bundle")
    parser.add_argument("--yes", action="store_true", help="answer the question before sudo")
    options = parser.parse_args()
    environment = Environment()
    environment.ensure("dev")
    if options.kind != "wheel":
        _offer_system_packages(options.kind, environment.python, options.yes)
    workshop = Workshop(options.kind, environment)
    _RECIPES[options.kind](workshop)
    workshop.prove()
    for package in workshop.deliver():
        content = package.read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        print(f"{package.relative_to(CHECKOUT)}  {len(content) / 1e6:.1f} MB  SHA-256 {digest}")


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Building needs Python 3.11 or newer.")
    try:
        main()
    except SetupError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
