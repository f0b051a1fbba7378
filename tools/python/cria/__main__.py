"""The `cria` command, which is a program beside the libraries."""

import os
import signal
import sys

from cria._native import FOLDER


def main() -> None:
    # Python ignores these, and a program that it becomes would too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(FOLDER / "cria", ["cria", *sys.argv[1:]])


if __name__ == "__main__":
    main()
