"""`python freezer.py FOLDER`: run PyInstaller in the environment FOLDER/env, whose packages are in place.

It runs in the Python that the app will carry, which may be Windows Python under Wine.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    venv.create(work / "env", symlinks=sys.platform != "win32")
    python = work / "env" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if (conda_libraries := Path(sys.base_prefix, "Library", "bin")).is_dir():
        os.environ["PATH"] += os.pathsep + str(conda_libraries)
    spec = Path(__file__).absolute().with_name("app.spec")
    options = ["--noconfirm", "--log-level=WARN", "--distpath=.", "--workpath=pyinstaller"]
    sys.exit(subprocess.call([python, "-P", "-m", "PyInstaller", *options, spec], cwd=work))
