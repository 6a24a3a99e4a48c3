"""Starts the `polyc` command, which a wheel holds beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).resolve().with_name("polyc")
    if not program.is_file():
        sys.exit("polyc: error: only a package that pip installed has the command; a build has it in build/bin")
    # Importing Fortran needs the Python that has fparser.
    os.environ.setdefault("POLYC_PYTHON", sys.executable)
    os.execv(program, ["polyc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
