"""The examples, and the docs' snippets of them."""

import json
import math
import re
import subprocess
import sys
import unittest
from pathlib import Path

from commands import BIN, MODEL, copy_model, lengthen_context, run

ROOT = Path(__file__).parent.parent.parent
EXAMPLES = ROOT / "tools" / "examples"


class Examples(unittest.TestCase):
    def test_each_cpp_snippet_in_the_docs_is_from_an_example_that_is_built(self):
        def squeezed(text):
            return re.sub(r"\s+", " ", text).strip()

        sources = squeezed("".join(path.read_text() for path in EXAMPLES.glob("*.cpp")))
        names = ["README.md", "docs/api.md", "docs/embeddings.md", "docs/tools.md"]
        pages = "".join((ROOT / name).read_text() for name in names)
        snippets = re.findall(r"```cpp\n(.*?)```", pages, re.DOTALL)
        self.assertGreaterEqual(len(snippets), 4)
        for snippet in snippets:
            self.assertIn(squeezed(snippet), sources)

    def test_the_ranking_example_agrees_with_the_command(self):
        prompt = "Review: We loved it.\nSentiment: positive\n\n"
        prompt += "Review: Cold food and rude staff.\nSentiment:"
        flags = [f"--continuations= {label}" for label in ("positive", "negative", "neutral")]
        printed = run("cria", "generate", "-m", MODEL, *flags, prompt).stdout.splitlines()
        chances = {line.split()[1]: math.exp(float(line.split()[0])) for line in printed}
        *ranked, held = run("cria-example-rank_labels", MODEL).stdout.splitlines()
        self.assertEqual(
            [line.split()[1] for line in ranked], sorted(chances, key=chances.get)[::-1]
        )
        percent = float(held.split()[3].rstrip("%"))
        self.assertAlmostEqual(percent / (100 * sum(chances.values())), 1, places=3)

    def test_the_cpp_examples_print_what_the_command_does(self):
        def text(*flags):
            done = run("cria", "generate", "-m", MODEL, *flags)
            return done.stdout.removesuffix("\n")

        expected = text("--temperature=0", "--max-tokens=32", "The future of AI is")
        self.assertTrue(run("cria-example-hello", MODEL).stdout.startswith(expected))
        output = run("cria-example-streaming", MODEL).stdout
        seed = re.search(r"\(seed (\d+)\)", output)[1]
        self.assertTrue(
            output.startswith(text("--seed", seed, "--max-tokens=48", "Once upon a time,"))
        )
        self.assertEqual(run("cria-example-text_completion", MODEL).stdout.count("\n---\n"), 2)

    def test_the_tool_loop_runs_a_call_and_replies_to_its_result(self):
        model = copy_model(self)
        lengthen_context(model)
        template = "{% for m in messages %}{{ m.role }}:{{ m.content }}|{% endfor %}assistant:"
        (model / "chat_template.jinja").write_text(template)
        done = run("cria-example-tool_loop", model)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        name, rest = done.stdout.split(" ", 1)
        arguments, end = json.JSONDecoder().raw_decode(rest)
        self.assertEqual(name, "get_temperature")
        self.assertIn(arguments, [{"city": "Lima"}, {"city": "Oslo"}])
        self.assertNotEqual(rest[end:].strip(), "")

    def test_the_event_loop_reads_every_stream(self):
        numbers = re.findall(r"^Reply (\d+) ", run("cria-example-event_loop", MODEL).stdout, re.M)
        self.assertEqual(sorted(map(int, numbers)), list(range(1, 25)))

    def test_python_streams_through_the_c_api(self):
        if b"__asan_init" in (BIN / "libcria.so").read_bytes():
            self.skipTest("Python cannot load a library that was built with AddressSanitizer")
        command = [sys.executable, EXAMPLES / "generate.py", BIN / "libcria.so"]
        done = subprocess.run([*command, MODEL, "Hi"], capture_output=True, check=True)
        expected = run("cria", "generate", "-m", MODEL, "--temperature=0", "--max-tokens=32", "Hi")
        self.assertTrue(done.stdout.decode().startswith(expected.stdout))
        done = subprocess.run([*command, "absent", "Hi"], capture_output=True, check=False)
        self.assertIn(b"RuntimeError: absent is not a checkpoint folder", done.stderr)
