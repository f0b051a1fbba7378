"""How the commands end: on endless input, output that fails, and signals."""

import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from commands import (
    BIN,
    GREEDY,
    copy_model,
    cria,
    lengthen_context,
    results,
)

PATIENCE = 120  # seconds, after which a command is taken to hang


class Endings(unittest.TestCase):
    REQUEST = json.dumps(GREEDY).encode() + b"\n"

    def setUp(self):
        self.model = copy_model(self)
        (self.model / "chat_template.jinja").write_text("{{ messages[-1].content }}")

    def start(self, command, *arguments, before=(), **streams):
        """Its input stays open until the test ends."""
        line = [*before, BIN / "cria", command, "-m", self.model, "--device=cpu", *arguments]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        process = subprocess.Popen(
            line,
            bufsize=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **streams,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def assert_fails(self, process, cause):
        self.assertEqual(process.wait(PATIENCE), 1)
        [line] = process.stderr.read().decode().splitlines()
        self.assertIn(cause, line)

    def test_endless_input_is_refused_at_its_limit(self):
        for *command, mebibytes in [
            ("batch", "/dev/zero", 64),
            ("batch", "-", 64),
            ("chat", 16),
            ("perplexity", "/dev/zero", 16),
            ("tokenize", "--prompt-file=-", 16),
            ("generate", "--json-schema-file=/dev/zero", "Hi", 16),
            ("generate", "--regex-file=/dev/zero", "Hi", 16),
            ("explain", "--grammar-file=/dev/zero", "Hi", 16),
        ]:
            with self.subTest(command), open("/dev/zero") as zeros:
                self.assert_fails(self.start(*command, stdin=zeros), f"longer than {mebibytes} MiB")

    def test_the_lines_after_one_that_is_too_long_still_run(self):
        longest = self.REQUEST.strip().ljust(64 << 20)
        done = cria("batch", "-", stdin=b"\n".join([longest, longest + b" ", self.REQUEST]))
        first, second, third = results(done)
        self.assertEqual(first["choices"], third["choices"])
        self.assertIn("longer than 64 MiB", second["error"]["message"])
        self.assertIn("line 2", done.stderr)

    def test_a_failed_write_ends_every_command_though_its_input_is_open(self):
        (self.model / "text").write_text("abc")
        for command in [
            ["batch", "-"],
            ["chat", "--max-tokens=2"],
            ["generate", "--max-tokens=2", "Hi"],
            ["generate", "--help"],
            ["explain", "Hi"],
            ["tokenize", "Hi"],
            ["info"],
            ["perplexity", self.model / "text"],
            ["check", "--seconds=0"],
        ]:
            with self.subTest(command), open("/dev/full", "w") as full:
                process = self.start(*command, stdout=full)
                if command[0] in ("batch", "chat"):
                    process.stdin.write(self.REQUEST)
                self.assert_fails(process, "cannot write the output: No space left on device")

    def test_a_closed_stream_is_a_failure(self):
        for closing, cause in [(">&-", "cannot write"), ("<&-", "cannot read")]:
            process = self.start("batch", "-", before=["sh", "-c", f'exec "$@" {closing}', "sh"])
            if closing == ">&-":
                process.stdin.write(self.REQUEST)
            self.assert_fails(process, cause)

    def test_a_signal_ends_a_command_that_waits_for_input(self):
        for command in [["batch", "-"], ["chat", "--max-tokens=2"]]:
            for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
                process = self.start(*command)
                process.stdin.write(self.REQUEST)
                process.stdout.readline()
                process.send_signal(number)
                self.assertEqual(process.wait(PATIENCE), -number)

    def test_ctrl_c_ends_a_piped_chat_in_the_middle_of_a_reply(self):
        lengthen_context(self.model)
        process = self.start("chat", "--ignore-eos")
        process.stdin.write(b"Hi\n")
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE), -signal.SIGINT)

    def test_one_signal_ends_a_batch_whose_output_nobody_reads(self):
        process = self.start("batch", "-")
        process.stdin.write(json.dumps({**GREEDY, "id": "x" * (4 << 20)}).encode() + b"\n")
        process.stdout.read(1)
        process.terminate()
        self.assertEqual(process.wait(PATIENCE), -signal.SIGTERM)

    def test_a_signal_ends_the_first_process_of_a_container(self):
        container = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
        if subprocess.run([*container, "true"], capture_output=True).returncode != 0:
            self.skipTest("this user cannot make a namespace")
        for command in [["batch", "-"], ["chat", "--max-tokens=2"]]:
            process = self.start(*command, before=container)
            process.stdin.write(self.REQUEST)
            process.stdout.readline()
            child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            os.kill(int(child), signal.SIGTERM)
            self.assertEqual(process.wait(PATIENCE), 128 + signal.SIGTERM)

    def test_a_batch_reads_only_so_far_ahead_of_its_output(self):
        # The first result fills the pipe, so that every later one has to be held.
        blocker = json.dumps({**GREEDY, "id": "x" * (1 << 20)}).encode() + b"\n"
        nothing = {"prompt": "a", "max_tokens": 0}
        for request, padded_to, most_lines in [
            ({**nothing, "id": "x" * (1 << 20)}, 0, 32),
            ({**nothing, "n": 1024}, 4096, 256),
            ({**nothing, "continuations": [[1]] * 1024}, 0, 256),
        ]:
            line = json.dumps(request).ljust(padded_to).encode() + b"\n"
            with self.subTest(list(request)), tempfile.TemporaryFile() as file:
                file.write(blocker + line * 2 * most_lines)
                file.seek(0)
                process = self.start("batch", "-", stdin=file)
                process.stdout.read(1)
                # The file's offset is shared with the command.
                before, offset = -1, 0
                while offset != before:
                    time.sleep(0.2)
                    before, offset = offset, os.lseek(file.fileno(), 0, os.SEEK_CUR)
                self.assertLess((offset - len(blocker)) / len(line), 1.2 * most_lines)
                process.kill()
