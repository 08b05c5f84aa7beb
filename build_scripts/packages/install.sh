#!/bin/sh
# Installs or upgrades NInfer Tray for this user. See ./install.sh --help.
exec "$(dirname -- "$0")/ninfer-tray" --package install "$@"
