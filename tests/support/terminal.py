"""A command in a pseudo-terminal, answered as a user would."""

import os
import select
import subprocess

from tests.support.waiting import PATIENCE


def converse(command, *exchanges):
    """Each exchange is (text to wait for, answer or None). Gives the exit code and the screen."""
    ours, theirs = os.openpty()
    screen, seen = "", 0
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            for question, answer in exchanges:
                while question not in screen[seen:]:
                    assert select.select([ours], [], [], PATIENCE)[0], screen
                    screen += os.read(ours, 65536).decode(errors="replace")
                seen = screen.index(question, seen) + len(question)
                if answer is not None:
                    os.write(ours, f"{answer}\n".encode())
            return process.wait(PATIENCE), screen
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
