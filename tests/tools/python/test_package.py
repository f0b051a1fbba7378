import inspect
import os
import pty
import re
import subprocess
import sys
import unittest
from importlib.metadata import version
from pathlib import Path

from models import DEFAULT_MODEL, EXPECTED, GREEDY, ROOT, TINY, default_engine, tiny

import cria

PACKAGE = Path(cria.__file__).parent


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], check=True, timeout=200, **options)


class Installed(unittest.TestCase):
    def test_is_outside_the_checkout_and_has_the_librarys_version(self):
        self.assertFalse(PACKAGE.is_relative_to(ROOT))
        self.assertEqual(cria.__version__, version("cria-llm"))

    def test_every_function_is_documented(self):
        for owner in [cria, cria.Engine, cria.Stream, cria.Tokenizer]:
            for name, function in inspect.getmembers(owner, inspect.isfunction):
                if not name.startswith("_") and function.__module__.startswith("cria"):
                    with self.subTest(name):
                        self.assertTrue(function.__doc__)

    def test_the_command_runs(self):
        command = [Path(sys.executable).with_name("cria"), "generate", "-m", TINY, "--device=cpu"]
        flags = ["--temperature=0", "--max-tokens=8", "--ignore-eos", EXPECTED[0]["prompt"]]
        text = tiny().generate(EXPECTED[0]["prompt"], **GREEDY).choices[0].text
        self.assertIn(
            text, subprocess.check_output(command + flags, stderr=subprocess.DEVNULL).decode()
        )

    def test_carries_all_that_it_needs_but_the_runtimes_and_cuda(self):
        hosts = r"(ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.|libcu[db])"
        for file in (PACKAGE / "lib").iterdir():
            listing = subprocess.check_output(["ldd", file], text=True, env={"PATH": os.defpath})
            for name, path in re.findall(r"(\S+) => (\S+)", listing):
                if not re.match(hosts, name):
                    self.assertTrue(
                        Path(path).resolve().is_relative_to(PACKAGE.parent.resolve()), name
                    )
        self.assertIn("libonig", (PACKAGE / "licences" / "SOURCES").read_text())

    def test_lists_the_model_that_it_downloaded(self):
        self.assertEqual(default_engine().tokenizer.bos_text(), "<|im_start|>")
        paths = [model.path for model in cria.hub.cached_models() if model.name == DEFAULT_MODEL]
        self.assertIn(cria.hub.resolve(DEFAULT_MODEL), paths)

    def test_using_the_cpu_loads_nothing_of_cuda(self):
        code = f"import cria; e = cria.Engine({str(TINY)!r}, device='cpu')"
        maps = python(f"{code}; print(open('/proc/self/maps').read())", capture_output=True).stdout
        self.assertIn(b"libcria.so", maps)
        self.assertNotIn(b"libcudart", maps)

    @unittest.skipUnless(os.environ.get("CRIA_REQUIRE_CUDA") == "1", "no CUDA device")
    def test_runs_on_a_gpu(self):
        result = tiny(device="cuda", max_batch=1).generate(EXPECTED[0]["prompt"], **GREEDY)
        self.assertEqual(result.choices[0].tokens, EXPECTED[0]["tokens"][:8])

    def test_a_batch_has_a_progress_bar_only_at_a_terminal(self):
        engine = f"cria.Engine({str(TINY)!r}, device='cpu')"
        code = f"import cria; {engine}.generate(['a'] * 3, max_tokens=2)"
        self.assertEqual(python(code, capture_output=True).stderr, b"")
        ours, theirs = pty.openpty()
        python(code, stderr=theirs, env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"})
        self.assertIn(b"3/3", os.read(ours, 4096))
        os.close(ours)
        os.close(theirs)

    def test_may_exit_while_a_thread_generates(self):
        python(
            f"import cria, threading, time; e = cria.Engine({str(TINY)!r}, device='cpu')\n"
            "for prompt in 'a', ['a']:\n"
            "    run = lambda p=prompt: e.generate(p, n=1000, ignore_eos=True)\n"
            "    threading.Thread(target=run, daemon=True).start()\n"
            "time.sleep(0.1)"
        )

    def test_the_documents_examples_run(self):
        default_engine()  # or skips
        for page in ["README.md", "docs/python.md"]:
            blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
            code = "\n".join(block for block in blocks if "lm_eval" not in block)
            # Without the launcher, since a simulated GPU would take minutes.
            settings = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
            self.assertGreater(
                len(python(code, capture_output=True, env=settings).stdout), 20, page
            )
