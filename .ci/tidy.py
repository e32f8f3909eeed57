"""Runs clang-tidy on every source file of a configured build.

Most of clang-tidy's time goes on the headers that all files share, so the files of one target and part are linted
as one unit. Files whose private names clash with their neighbours' go to a unit of their own.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Flags = tuple[str, ...]
# Known to clash with their neighbours. Finding that out would take a run of the whole unit.
KNOWN_APART = re.compile(r"cpu/native/sampling/general\.isa|tests/backends/limits_test")
# The build compiler's own, which clang-tidy cannot read.
PRECOMPILED = re.compile(r"(-Xclang )?-include(-pch)? (-Xclang )?\S*cmake_pch\S*")
# Parsing a template only when it is used skips most of the dependencies' headers. xsimd's do not survive it.
LAZY_TEMPLATES = ("-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20")


def part_of(file: Path) -> Path:
    """A layer, a backend, a folder of examples or a suite of tests. Each lesson and model has a main of its own."""
    folders = file.relative_to(ROOT).parent.parts
    part = Path(*folders[: {"backends": 2, "examples": 3, "tests": 2}.get(folders[0], 1)])
    if part.name in ("lessons", "models"):
        return file
    return part / "apart" if KNOWN_APART.search(str(file)) else part


def read_groups(build: Path) -> list[tuple[Flags, list[str]]]:
    """Files of the same part, with the same flags. One that is built for several instruction sets is taken once."""
    flags_of: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]).resolve(), shlex.split(PRECOMPILED.sub("", entry["command"]))
        united = re.findall(r'#include "(.+)"', file.read_text()) if file.parent.name == "Unity" else []
        for source in [Path(name).resolve() for name in united] or [file]:
            if source.suffix == ".cpp" and not source.is_relative_to(build):
                flags_of[source] = tuple(words[1 : words.index("-o")])
    groups: dict[tuple[Path, Flags], list[str]] = {}
    for file, flags in sorted(flags_of.items()):
        groups.setdefault((part_of(file), flags), []).append(str(file))
    return [(flags, files) for (_, flags), files in groups.items()]


def tidy(flags: Flags, files: list[str]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in files)
        unit.flush()
        if not any(file.endswith(".isa.cpp") for file in files):
            flags += LAZY_TEMPLATES
        command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", unit.name, "--", *flags]
        return subprocess.run(command, capture_output=True, text=True)


def lint(flags: Flags, files: list[str]) -> str:
    """Returns the findings."""
    result = tidy(flags, files)
    if result.returncode == 0:
        return ""
    if "[clang-diagnostic-error]" not in result.stdout or len(files) == 1:
        return result.stdout or result.stderr
    blamed = set(re.findall(r"^(\S+?):\d+:\d+: error: .*\[clang-diagnostic-error]", result.stdout, re.MULTILINE))
    apart = [file for file in files[1:] if file in blamed] or files[len(files) // 2 :]
    return lint(flags, [file for file in files if file not in apart]) + lint(flags, apart)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", default="", help="a regular expression that the files' paths must match")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    groups = [
        (flags, [f for f in files if re.search(args.only, f)]) for flags, files in read_groups(args.build.resolve())
    ]
    groups = sorted((group for group in groups if group[1]), key=lambda group: -len(group[1]))
    failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for findings in pool.map(lambda group: lint(*group), groups):
            print(findings, end="", flush=True)
            failed += bool(findings)
    print(f"clang-tidy: {sum(len(files) for _, files in groups)} files in {len(groups)} groups, {failed} with findings")
    return 1 if failed or not groups else 0


if __name__ == "__main__":
    sys.exit(main())
