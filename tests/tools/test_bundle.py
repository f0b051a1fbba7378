"""The GPU bundle keeps to its time and saves as it goes. Stand-ins take the programs' place."""

import contextlib
import io
import json
import sys
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[2] / "tools" / "dev" / "gpu_bundle"))

import run
from part import Part, Size

REPORTS_THEN_HANGS = "import time; print('{\"batch\": 1}', flush=True); time.sleep(600)"


class Bundle(unittest.TestCase):
    def setUp(self):
        self.out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(contextlib.redirect_stdout(io.StringIO()))

    def saved(self):
        return json.loads((self.out / "results.json").read_text())

    def test_a_command_that_hangs_is_ended_and_what_it_reported_is_kept(self):
        part = Part("hash", self.out, Size.BRIEF, time.monotonic() + 3)
        self.assertEqual(
            part.measure([sys.executable, "-c", REPORTS_THEN_HANGS], {}), [{"batch": 1}]
        )
        self.assertEqual(part.measure([sys.executable, "-c", "print('{\"late\": 1}')"], {}), [])
        saved = self.saved()["hash"]
        self.assertEqual([figure["batch"] for figure in saved["figures"]], [1])
        self.assertEqual(
            [(row["passed"], row["detail"]) for row in saved["rows"]], [(False, "out of time")] * 2
        )

    def test_the_default_run_fits_9_minutes_and_goes_on_after_a_part_breaks(self):
        seen = []

        def stand_in(part):
            self.assertLess(part.seconds_left(), 9 * 60)
            self.assertEqual(list(self.saved()) if seen else [], seen)
            seen.append(part.name)
            part.add(part.name, True, "")
            if part.name == "parity":
                raise KeyError("error")

        with (
            mock.patch.dict(run.PARTS, dict.fromkeys(run.PARTS, stand_in)),
            mock.patch("shutil.unpack_archive"),
            mock.patch("sys.argv", ["run.py", "--out", str(self.out)]),
        ):
            self.assertEqual(run.main(), 1)
        self.assertEqual(
            seen, ["check", "parity", "hash", "headline", "attention", "sweep", "sanitizer"]
        )
        failed = [
            row for part in self.saved().values() for row in part["rows"] if not row["passed"]
        ]
        self.assertEqual([row["name"] for row in failed], ["parity"])
