"""The beds by hand.

python -m tests.beds fetch [BED...]      build beds ahead of an offline run
python -m tests.beds desktop COMMAND     run a command on a scratch desktop
python -m tests.beds wine ARGUMENTS      run Windows Python, for example with `-m pytest tests/gateway`
"""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.beds.agents import fetch_agents
from tests.beds.cache import BedMissing, must_fail
from tests.beds.desktop import Desktop
from tests.beds.litellm import fetch_litellm
from tests.beds.omp import fetch_omp
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.beds.wine import Wine, fetch_windows_python, fetch_wine_prefix

BEDS = {
    "omp": fetch_omp,
    "agents": fetch_agents,
    "litellm": fetch_litellm,
    "llama-server": fetch_llama_server,
    "starter-model": fetch_starter_model,
    "windows-python": fetch_windows_python,
    "wine": fetch_wine_prefix,
}


def fetch(name: str) -> bool:
    try:
        print(f"{name}: {BEDS[name]()}", flush=True)
    except BedMissing as missing:
        print(f"{name}: {missing}", file=sys.stderr, flush=True)
        return not must_fail(missing)
    return True


def run_in_wine(arguments: list[str]) -> int:
    def relay(pipe):
        while chunk := os.read(pipe.fileno(), 65536):
            os.write(sys.stdout.fileno(), chunk)

    with Desktop(keyring=False) as desktop, Wine(desktop.env["DISPLAY"]) as wine:
        process = wine.start(*arguments, stderr=subprocess.STDOUT)
        output = threading.Thread(target=relay, args=[process.stdout], daemon=True)
        output.start()
        code = wine.wait(process)
    output.join(10)
    return code


def main(arguments: list[str]) -> int:
    match arguments:
        case ["fetch", *names] if set(names) <= set(BEDS):
            with ThreadPoolExecutor() as pool:
                return 0 if all(list(pool.map(fetch, names or BEDS))) else 1
        case ["desktop", *command] if command:
            with Desktop() as desktop:
                return subprocess.call(command, env=os.environ | desktop.env)
        case ["wine", *rest] if rest:
            return run_in_wine(rest)
    print(f"{__doc__}\nBeds: {', '.join(BEDS)}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except BedMissing as missing:
        sys.exit(str(missing))
