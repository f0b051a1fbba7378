"""The library inside a host that has its own copies of other libraries."""

import os
import re
import subprocess
import unittest
from pathlib import Path

LIBRARY = Path(os.environ["CRIA_BIN"], "libcria.so")


def read(*command):
    return subprocess.run([*command, LIBRARY], capture_output=True, text=True, check=True).stdout


class Imports(unittest.TestCase):
    """The loader binds these names to whatever copy the host has, of whatever release."""

    def test_cpp_names_are_only_those_that_every_release_agrees_on(self):
        names = read("nm", "--dynamic", "--undefined-only", "--just-symbols").split()
        # The standard library's names have versions, or are operators that sanitizers replace.
        unversioned = [name for name in names if re.match(r"_Z[A-Z]*\d[^@]*$", name)]
        # fmt has its major version in each name. Highway is only asked what the CPU has.
        agreed = re.compile(r"_Z[A-Z]+3fmt\dv\d|_ZN3hwy(16SupportedTargetsEv|5Abort|4Warn)")
        self.assertTrue(unversioned)
        self.assertEqual([name for name in unversioned if not agreed.match(name)], [])

    def test_a_missing_function_fails_the_load_and_not_a_later_call(self):
        self.assertIn("BIND_NOW", read("readelf", "--dynamic"))


if __name__ == "__main__":
    unittest.main()
