"""The scripts in tools/dev, on files and commands that the tests make."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

DEV = Path(__file__).resolve().parents[2] / "tools" / "dev"


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run_here(self, *command):
        env = {**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}"}
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)


class Includes(InFolder):
    def complaint(self, source, header, spelling=None):
        self.write(header, "")
        spelling = spelling or '"' + header.removeprefix("engine/include/") + '"'
        self.write(source, f"#include <vector>\n#include {spelling}\n")
        done = self.run_here(sys.executable, DEV / "check_includes.py", source)
        self.assertEqual((done.returncode, done.stderr), (1 if done.stdout else 0, ""))
        return done.stdout

    def test_an_include_may_point_down_and_not_up(self):
        for upper, lower in (
            ("engine/scheduler/a.h", "engine/decoding/b.h"),
            ("engine/backend/cuda/a.h", "kernels/cuda/b.h"),
            ("engine/model/a.h", "engine/base/b.h"),
            ("tokenizer/chat/jinja/a.h", "tokenizer/readers/b.h"),
            ("tokenizer/readers/a.h", "tokenizer/algorithms/b.h"),
            ("tools/cli/a.h", "tools/server/b.h"),
            ("tools/bench/a.h", "engine/backend/b.h"),
            ("tools/server/a.h", "engine/include/cria/engine.h"),
            ("kernels/a.h", "engine/include/cria/error.h"),
        ):
            with self.subTest(upper):
                self.assertEqual(self.complaint(upper, lower), "")
                self.assertRegex(self.complaint(lower, upper), f"^{lower}:2: .* {upper}\n$")

    def test_some_parts_see_only_some_of_what_is_below(self):
        for source, header in (
            ("tools/cli/a.cpp", "tokenizer/b.h"),
            ("tools/cli/a.cpp", "tools/check/b.h"),
            ("tools/server/a.cpp", "engine/runtime/b.h"),
            ("tools/examples/a.cpp", "engine/base/b.h"),
            ("kernels/a.cu", "engine/include/cria/engine.h"),
            ("kernels/a.cu", "tokenizer/b.h"),
            ("engine/api/a.cpp", "tests/support/b.h"),
        ):
            with self.subTest(source=source, header=header):
                self.assertIn("may not include", self.complaint(source, header))

    def test_the_spelling_makes_no_difference(self):
        for spelling in ("<engine/api/b.h>", '"../api/b.h"'):
            complaint = self.complaint("engine/cache/a.h", "engine/api/b.h", spelling)
            self.assertIn("engine/cache may not include engine/api/b.h", complaint)

    def test_a_new_folder_must_be_given_a_place(self):
        self.assertIn("has no place", self.complaint("engine/new/a.h", "engine/base/b.h"))


@unittest.skipUnless(Path("/usr/bin/dpkg").exists(), "it compares versions with dpkg")
class Packages(InFolder):
    BOOST = "libboost1.81-dev | libboost-dev (>= 1.81)"

    def requested(self, lines, installed):
        """What the script asks of a stand-in for apt."""
        cases = "".join(f"{name}) echo {state};; " for name, state in installed.items())
        for name, script in {
            "dpkg-query": f'case "$3" in {cases} *) exit 1;; esac',
            "apt-get": 'case "$*" in *satisfy*) echo "${@: -1}" >requested;; esac',
            "sudo": '"$@"',
        }.items():
            self.write(name, f"#!/usr/bin/env bash\n{script}\n").chmod(0o755)
        record = self.write("requested", "")
        done = self.run_here(DEV / "install_packages.sh", self.write("list", "\n".join(lines)))
        self.assertEqual(done.returncode, 0, done.stderr)
        return record.read_text().strip()

    def test_an_old_version_does_not_count(self):
        installed = {"libboost-dev": "installed 1.74.0.3"}
        self.assertEqual(self.requested([self.BOOST], installed), self.BOOST)

    def test_any_alternative_that_is_new_enough_does(self):
        for installed in (
            {"libboost-dev": "installed 1.83.0.1"},
            {"libboost1.81-dev": "installed 1.81.0-5", "libboost-dev": "installed 1.74.0.3"},
        ):
            self.assertEqual(self.requested([self.BOOST], installed), "")

    def test_only_what_is_missing_is_asked_for(self):
        lines = ["# A comment", "absent", "", "present", "removed", "absent | present"]
        installed = {"present": "installed 1", "removed": "config-files 1"}
        self.assertEqual(self.requested(lines, installed), "absent, removed")
