"""Set up an environment in .venv and do one job in it. It needs nothing but Python 3.11.

python run.py demo          the demo
python run.py test          the tests
python run.py lint          ruff and mypy
python run.py papers        the published results
python run.py benchmarks    the timings against peers

Further arguments go to the job.
"""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

#: Workers take whole test files, in the order that tests/conftest.py gives.
BY_FILE = "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder"

#: For each job, the extras that it needs and the modules that it runs.
JOBS = {
    "demo": ("", [["chaidcart", "demo"]]),
    "test": ("[test]", [["pytest", *BY_FILE]]),
    "lint": ("[test,lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
    "papers": ("[papers]", [["papers"]]),
    "benchmarks": ("[benchmarks]", [["benchmarks"]]),
}


def run(*arguments):
    if status := subprocess.call([PYTHON, "-m", *arguments], cwd=ROOT):
        sys.exit(status)


def install(extras):
    wanted = (ROOT / "pyproject.toml").read_bytes() + extras.encode()
    done = ENVIRONMENT / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if not done.exists():
        print("Installing into .venv ...", flush=True)
        if not PYTHON.exists():
            venv.create(ENVIRONMENT, with_pip=True)
        run("pip", "install", "--quiet", "--editable", f".{extras}")
        done.touch()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    extras, commands = JOBS[sys.argv[1]]
    install(extras)
    for command in commands:
        run(*command, *sys.argv[2:])
