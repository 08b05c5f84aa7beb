#!/usr/bin/env python3
"""Run NInfer Tray from this checkout: `python run.py [ARGUMENTS]` is `ninfer-tray ARGUMENTS`.

The first run makes an environment beside this file. Only Python 3.11 or newer is needed.
"""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("NInfer Tray needs Python 3.11 or newer, and this is " + sys.version.split()[0] + ".")

    import os.path

    sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))  # noqa: PTH120
    from build_scripts.launch import main

    main(sys.argv[1:])
