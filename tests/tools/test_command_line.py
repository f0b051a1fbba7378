"""Mistyped commands and flags, and completion in a shell."""

import os
import pty
import select
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from commands import BIN, failure_line, run


class Mistakes(unittest.TestCase):
    def test_the_word_at_fault_is_named_with_what_was_meant(self):
        for line, message in [
            ("generate --temp 0 hi", 'unknown flag "--temp"; did you mean --temperature?'),
            (
                "generate hi --max_tokens=3",
                'unknown flag "--max_tokens"; did you mean --max-tokens?',
            ),
            ("chat --sytsem x", 'unknown flag "--sytsem"; did you mean --system?'),
            ("batch --schema", 'unknown flag "--schema"; did you mean --json-schema?'),
            ("generate --zebra", 'unknown flag "--zebra"; see cria generate --help'),
            ("chat --port 80", "--port is a flag of serve, not of chat; see cria chat --help"),
            ("-m x chat", "-m goes after the command"),
            ("genrate --n 2", 'unknown command "genrate"; did you mean generate?'),
            ("run x", 'unknown command "run"; did you mean chat?'),
            ("chat why is it", 'unexpected "is"; put quotes around a text of several words'),
            ("list all", 'unexpected "all"; see cria list --help'),
            ("info a/b", 'unexpected "a/b"; a model goes after -m: cria info -m MODEL'),
            ("pull -m a/b", "pull takes its model without -m: cria pull MODEL"),
            (
                "generate",
                "PROMPT or --prompt-file is required; --prompt-file - reads standard input",
            ),
        ]:
            with self.subTest(line):
                self.assertEqual(
                    failure_line(self, run("cria", *line.split())), f"cria: {message}\n"
                )
        self.assertIn("the commands are generate, ", failure_line(self, run("cria", "zebra")))

    def test_a_message_that_looks_like_a_model_gets_a_hint(self):
        empty = self.enterContext(tempfile.TemporaryDirectory())
        env = {"HF_HUB_CACHE": empty, "HF_HUB_OFFLINE": "1"}
        for words, is_hinted in [(["a/b"], True), (["a/b?"], False), (["-m", "c/d", "a/b"], False)]:
            with self.subTest(words):
                done = run("cria", "chat", *words, env=env)
                self.assertEqual("use cria chat -m a/b" in done.stderr, is_hinted, done.stderr)

    def test_the_help_names_both_flags_that_the_second_model_goes_without(self):
        words = " ".join(run("cria", "perplexity", "--help").stdout.split())
        self.assertIn("without --quantize or --kv-dtype", words)


class Completion(unittest.TestCase):
    """Types at a real shell, where Ctrl-A and `echo` then show what each Tab made of the line."""

    HOSTILE = "a $(touch hacked);-"
    CASES = (
        ("cria gen\t", "cria generate"),
        ("cria generate --repe\t", "cria generate --repetition-penalty"),
        ("cria chat --device cp\t", "cria chat --device cpu"),
        ("cria chat --device=cp\t", "cria chat --device=cpu"),
        ("cria completion z\t", "cria completion zsh"),
        ("cria batch --n 2 req\t", "cria batch --n 2 requests.jsonl"),
        ("cria chat -m req\t", "cria chat -m requests.jsonl"),
        ("cria chat -m owner/m\t", "cria chat -m owner/model:Q8_0"),
        ("cria pull owner/model:\t", "cria pull owner/model:Q8_0"),
        ("cria pull owner/o\t", f"cria pull owner/odd:{HOSTILE}.gguf"),
    )

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "requests.jsonl").touch()
        for repository, file in [("model", "m-Q8_0"), ("odd", self.HOSTILE)]:
            snapshot = self.folder / f"hub/models--owner--{repository}/snapshots" / ("a" * 40)
            snapshot.mkdir(parents=True)
            (snapshot / f"{file}.gguf").touch()

    def assert_completes(self, shell, setup):
        if shutil.which(shell[0]) is None:
            self.skipTest(f"{shell[0]} is not installed")
        terminal, own = pty.openpty()
        self.addCleanup(os.close, terminal)
        env = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "TERM": "dumb" if "fish" in shell else "vt100",
        }
        env |= {"HOME": str(self.folder), "HF_HOME": str(self.folder)}
        streams = {"stdin": own, "stdout": own, "stderr": own}
        process = subprocess.Popen(["setsid", "-c", *shell], cwd=self.folder, env=env, **streams)
        os.close(own)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        log = self.folder / "log"
        log.touch()
        for count, (keys, line) in enumerate([(f"{setup}; echo", ""), *self.CASES], 1):
            os.write(terminal, (f"{keys} >>log" + ("\x01echo \n" if line else "\n")).encode())
            while log.read_text().count("\n") < count:
                self.assertIsNone(process.poll())
                if select.select([terminal], [], [], 0.01)[0]:
                    os.read(terminal, 4096)
            self.assertEqual(log.read_text().splitlines()[-1], line)
        self.assertFalse((self.folder / "hacked").exists())

    def test_bash(self):
        self.assert_completes(["bash", "--norc"], "source <(cria completion bash)")

    def test_zsh(self):
        setup = "bindkey -e; autoload compinit; compinit -u -D; source <(cria completion zsh)"
        self.assert_completes(["zsh", "-f"], setup)

    def test_fish(self):
        self.assert_completes(["fish", "--no-config"], "cria completion fish | source")
