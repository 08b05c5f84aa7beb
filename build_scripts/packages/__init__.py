"""The wheel, the Windows installer and zip, and the Linux bundle. See docs/development/contributing.md."""
