"""A stand-in for CmdStan, whose make takes no time and keeps a log."""

import sys
from pathlib import Path

import pytest

# It "compiles" a program by copying it. Words in the program choose how it misbehaves.
MAKE = """#!/bin/sh
[ "$1" = --version ] && echo "Stand-in make" && exit
for target; do :; done
echo "$target" >> "$CALLS"
case $(cat "$target.stan") in
    *slow*) sleep 1 ;;
    *hang*) echo partial > "$target"; sleep 300 &
        echo "$$ $!" > "$CALLS.tmp"; mv "$CALLS.tmp" "$CALLS.pids"; wait ;;
    *wrong*) echo "Semantic error in 'model.stan', line 1"; exit 2 ;;
    *full*) echo "fatal error: error writing to model.o: No space left on device"; exit 2 ;;
    *denied*) echo "main.d: Permission denied"; exit 2 ;;
esac
cp "$target.stan" "$target"
chmod +x "$target"
"""


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def write_cmdstan(home, version="2.39.0"):
    write_program(home / "bin/stanc", "#!/bin/sh\necho stanc3\n")
    for folder in ("make", "src/cmdstan"):
        (home / folder).mkdir(parents=True)
    (home / "src/cmdstan/main.o").touch()
    (home / "makefile").write_text(f"help:\nCMDSTAN_VERSION := {version}\n")
    return home


class StandIn:
    def __init__(self, folder: Path):
        self.folder = folder
        self.home = write_cmdstan(folder / "cmdstan")
        self.cache = folder / "cache"
        self.log = folder / "calls"
        self.log.touch()
        write_program(folder / "make", MAKE)
        write_program(folder / "g++", "#!/bin/sh\necho Stand-in compiler\n")

    @property
    def builds(self):
        return [Path(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    made = StandIn(tmp_path.resolve())
    variables = {
        "CMDSTAN": made.home,
        "GCSTAN_CACHE": made.cache,
        "MAKE": made.folder / "make",
        "CXX": made.folder / "g++",
        "CALLS": made.log,
        "HOME": made.folder,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(sys, "prefix", str(made.folder / "python"))
    return made
