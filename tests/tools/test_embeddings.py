"""The examples and commands, with an embedding model."""

import json
import math
import shutil
import tempfile
import unittest
from pathlib import Path

from commands import MODEL, PARITY, failure_line, run

EMBEDDER = PARITY.parent / "embedding" / "saved"


class Embeddings(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.chat = shutil.copytree(MODEL, self.folder / "chat")
        template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
        (self.chat / "chat_template.jinja").write_text(template)

    def test_the_answer_cites_the_nearest_passage_first(self):
        # With no prompts, a question that repeats a passage has the same vector.
        embedder = shutil.copytree(EMBEDDER, self.folder / "embedder")
        (embedder / "config_sentence_transformers.json").unlink()
        notes = self.folder / "notes.txt"
        notes.write_text("Owls hunt\nat night.\n\nLlamas hum.\n\n\nIce floats.\n\nTea is hot.\n")
        questions = b"Ice floats.\nLlamas hum.\n"
        done = run("cria-example-answer_questions", embedder, self.chat, notes, stdin=questions)
        self.assertEqual(done.returncode, 0, done.stderr)
        cited = [line for line in done.stdout.splitlines() if str(notes) in line]
        self.assertEqual(len(cited), 6)
        self.assertEqual(cited[::3], [f"[1] {notes}:7", f"[1] {notes}:4"])

    def test_the_smallest_example_prints_cosines(self):
        cosines = [float(line) for line in run("cria-example-embed", EMBEDDER).stdout.split()]
        self.assertEqual([-1 < cosine < 1 for cosine in cosines], [True, True])

    def test_reranking_agrees_with_the_command(self):
        prompt = "system: Does the document answer the query? Say yes or no.\n"
        prompt += "user: <Query>: Where is Paris?\n<Document>: Llamas hum.\n"
        flags = ["--continuations=yes", "--continuations=no"]
        printed = run("cria", "generate", "-m", self.chat, *flags, prompt).stdout.splitlines()
        yes, no = (math.exp(float(line.split()[0])) for line in printed)
        share = float(run("cria-example-rerank", self.chat).stdout.split()[1])
        self.assertAlmostEqual(share / (yes / (yes + no)), 1, places=2)

    def test_the_commands_know_an_embedding_model(self):
        self.assertIn("40 dimensions, last pooling", run("cria", "info", "-m", EMBEDDER).stdout)
        refusal = failure_line(self, run("cria", "generate", "-m", EMBEDDER, "--device=cpu", "a"))
        self.assertIn("embedding model", refusal)
        checked = run("cria", "check", "-m", EMBEDDER, "--only", "model", "--json")
        self.assertTrue(json.loads(checked.stdout)["ok"], checked.stdout)


if __name__ == "__main__":
    unittest.main()
