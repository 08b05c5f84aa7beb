"""What a program folder holds. Installers touch these names only, since users put other things there."""

LIBRARY = "ninfer-tray-lib"
LICENCE = "LICENSE.txt"
NOTICES = "THIRD-PARTY-NOTICES.txt"
