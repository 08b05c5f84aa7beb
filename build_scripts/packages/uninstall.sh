#!/bin/sh
# Removes NInfer Tray. Models and settings stay unless you ask: see ./uninstall.sh --help.
exec "$(dirname -- "$0")/ninfer-tray" --package uninstall "$@"
