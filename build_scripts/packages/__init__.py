"""The wheel, the Windows installer and zip, and the Linux bundle. See docs/reference/installing.md."""
