"""The frozen programs start here."""

import os
import sys

from engine_runner import entry


def _hide_the_bundle_from_children() -> None:
    """The engine, Oh My Pi and ssh must load the system's libraries and not ours.

    Without PyInstaller's variables, a runner that we start also sets itself up afresh.
    """
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if sys.platform == "win32":
        import ctypes

        # Children inherit the first kind of DLL folder, but not the second.
        ctypes.windll.kernel32.SetDllDirectoryW(None)
        os.add_dll_directory(vars(sys)["_MEIPASS"])
    elif users_own := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = users_own  # our own loader read the variable when it started
    else:
        os.environ.pop("LD_LIBRARY_PATH", None)


def main() -> int:
    _hide_the_bundle_from_children()
    if sys.argv[1:2] == ["--package"]:
        from build_scripts.packages.frozen import steps

        return steps.main(sys.argv[2:])
    return entry.main()


if __name__ == "__main__":
    sys.exit(main())
