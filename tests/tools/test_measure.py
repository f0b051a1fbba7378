"""`cria info`, `cria perplexity`, downloads and the advice on a lack of memory, on the CPU."""

import json
import math
import re
import shutil
import struct
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from commands import EXPECTED, MODEL, PARITY, failure_line, run

HIDDEN, LAYERS, KV_WIDTH, VOCABULARY = 512, 4, 128, 256
MATRICES = {
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (KV_WIDTH, HIDDEN),
    "self_attn.v_proj": (KV_WIDTH, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (4 * HIDDEN, HIDDEN),
    "mlp.up_proj": (4 * HIDDEN, HIDDEN),
    "mlp.down_proj": (HIDDEN, 4 * HIDDEN),
    "input_layernorm": (HIDDEN,),
    "post_attention_layernorm": (HIDDEN,),
}
SHAPES = {f"layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in MATRICES.items()}
SHAPES |= {"embed_tokens": (VOCABULARY, HIDDEN), "norm": (HIDDEN,)}
PARAMETERS = sum(math.prod(shape) for shape in SHAPES.values())
TOKEN_BYTES = LAYERS * 2 * KV_WIDTH * 2


def cria(command, model, *arguments, **options):
    return run("cria", command, "-m", model, "--device", "cpu", *arguments, **options)


def remedies(message):
    return message.strip().partition("; it would fit with ")[2].split(", or with ")


def as_flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def write_hollow_model(folder):
    """29 MiB of bf16 zeros."""
    header, end = {}, 0
    for name, shape in SHAPES.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"model.{name}.weight"] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    config = {
        "model_type": "llama",
        "hidden_size": HIDDEN,
        "intermediate_size": 4 * HIDDEN,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 32768,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    shutil.copy(MODEL / "tokenizer.json", folder)


class WithHollowModel(unittest.TestCase):
    def setUp(self):
        self.model = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_hollow_model(self.model)

    def info(self, *flags, model=None, **options):
        done = cria("info", model or self.model, "--json", *flags, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)


class Info(WithHollowModel):
    def test_gives_the_sizes(self):
        info = self.info()
        self.assertEqual((info["architecture"], info["parameters"]), ("llama", PARAMETERS))
        self.assertEqual((info["weight_bytes"], info["weight_formats"]), (2 * PARAMETERS, ["BF16"]))
        self.assertEqual((info["cache_bytes_per_token"], info["fits"]), (TOKEN_BYTES, True))
        self.assertRegex(cria("info", self.model).stdout, r"weights +29\.\d MiB \(BF16\)\n")
        self.assertEqual(
            self.info("--kv-dtype=int8")["cache_bytes_per_token"], TOKEN_BYTES * 17 / 32
        )
        quantised = self.info("--quantize=int8")
        self.assertAlmostEqual(quantised["weight_bytes"] / PARAMETERS, 1.05, delta=0.05)
        self.assertEqual(quantised["file_format"], "safetensors")
        self.assertEqual(self.info(model=PARITY / "gguf/llama_q4_k_m.gguf")["file_format"], "gguf")

    def test_says_what_a_load_then_does(self):
        for flags in [[], ["--draft", self.model]]:
            for mebibytes in [20, 40, 80]:
                budget = [*flags, "--memory-budget", f"{mebibytes}MiB"]
                info = self.info(*budget)
                done = cria("generate", self.model, *budget, "--max-tokens=0", "Hi")
                self.assertEqual(info["fits"], mebibytes > 30 * (1 + bool(flags)), budget)
                said = info["notices"] if info["fits"] else [info["problem"]]
                self.assertEqual(done.stderr, "".join(f"cria: {line}\n" for line in said))

    def test_a_stated_context_has_to_fit(self):
        self.assertTrue(self.info("--memory-budget=48MiB", "--max-context=4096")["fits"])
        info = self.info("--memory-budget=48MiB", "--max-context=16384")
        self.assertFalse(info["fits"])
        [context] = re.findall(r"fit with max_context (\d+)", info["problem"])
        self.assertTrue(self.info("--memory-budget=48MiB", "--max-context", context)["fits"])

    def test_refuses_what_a_load_would(self):
        self.assertIn("dtype must be", failure_line(self, cria("info", MODEL, "--dtype=f8")))


class Downloads(WithHollowModel):
    """The Hub has owner/model, and owner/other, which starts as a copy."""

    def setUp(self):
        super().setUp()
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.other = scratch / "other"
        self.other.mkdir()
        write_hollow_model(self.other)
        folders = {"model": self.model, "other": self.other}
        self.sent, self.busy_for, self.asked = sent, busy_for, asked = [], [], []

        class Hub(BaseHTTPRequestHandler):
            def do_HEAD(self):
                asked.append(self.path)
                file = folders[self.path.split("/")[2]] / Path(self.path).name
                body = file.read_bytes() if file.exists() else b""
                first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
                body = body[int(first) : int(last) + 1 if last else None]
                status = 404 if not body else 206 if last else 200
                if file.name in busy_for:
                    busy_for.remove(file.name)
                    status, body = 429, b""
                self.send_response(status)
                self.send_header("X-Repo-Commit", "a" * 40)
                self.send_header("ETag", file.name)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                return body

            def do_GET(self):
                sent.append(self.wfile.write(self.do_HEAD()))

            def log_message(self, *arguments):
                pass

        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Hub))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.shutdown)
        self.cache = scratch / "cache"
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(self.cache),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "no_proxy": "*",
        }

    def assert_refused_without_weights(self, cause, command, *flags, model="owner/model"):
        with self.subTest(command=command, flags=flags):
            shutil.rmtree(self.cache, ignore_errors=True)
            self.sent.clear()
            done = cria(command, model, *flags, stdin=b"abc", env=self.env)
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, done.stderr)
            self.assertLess(sum(self.sent), 100_000)

    def test_info_downloads_no_weights(self):
        info = self.info("--memory-budget=80MiB", model="owner/model", env=self.env)
        size = (self.model / "model.safetensors").stat().st_size
        self.assertEqual(info, self.info("--memory-budget=80MiB") | {"download_bytes": size})
        self.assertLess(sum(self.sent), 10_000)

    def test_the_numbers_that_only_python_writes_pass_judgement(self):
        (self.model / "model.safetensors").rename(self.model / "part.safetensors")
        index = {"weight_map": {"model.norm.weight": "part.safetensors"}}
        (self.model / "model.safetensors.index.json").write_text(json.dumps(index))
        for name in ("generation_config", "tokenizer_config", "special_tokens_map"):
            (self.model / f"{name}.json").write_text("{}")
        unused = {"a": math.inf, "b": -math.inf, "c": {"d": [math.nan, [-math.inf]]}}
        for file in self.model.glob("*.json"):
            file.write_text(json.dumps(json.loads(file.read_text()) | unused))
        self.assertGreater(self.info(model="owner/model", env=self.env)["download_bytes"], 0)

    def test_options_are_judged_first(self):
        self.assert_refused_without_weights("int8 or int4", "generate", "--quantize=q4", "Hi")
        self.assert_refused_without_weights("enough", "generate", "--memory-budget=9MiB", "Hi")
        flags = ["--memory-budget=40MiB", "--draft=owner/other", "Hi"]
        self.assert_refused_without_weights("enough", "generate", *flags)
        self.assert_refused_without_weights("chat template", "chat")

    def test_every_model_of_every_command_is_judged_first(self):
        for file, text, cause in [
            ("tokenizer.json", "{", "owner/other/tokenizer.json"),
            ("config.json", '{"model_type": "bert"}', '"bert" is not supported'),
        ]:
            (self.other / file).write_text(text)
            for command in [
                ["generate", "Hi"],
                ["generate", "--draft=owner/model", "Hi"],
                ["explain", "Hi"],
                ["batch", "-"],
                ["chat"],
                ["perplexity", "-"],
                ["serve", "--port=0"],
                ["check"],
            ]:
                self.assert_refused_without_weights(cause, *command, model="owner/other")
            self.assert_refused_without_weights(cause, "generate", "--draft=owner/other", "Hi")
            self.assert_refused_without_weights(cause, "perplexity", "--against=owner/other", "-")

    def test_a_second_models_vocabulary_is_judged_first(self):
        shutil.copy(PARITY.parent / "tokenizer" / "byte_level.json", self.other / "tokenizer.json")
        self.assert_refused_without_weights("vocabulary", "generate", "--draft=owner/other", "Hi")
        flags = ["--against=owner/other", "-"]
        self.assert_refused_without_weights("vocabulary", "perplexity", *flags)

    def test_a_busy_hub_does_not_spare_a_model_its_judgement(self):
        self.busy_for.append("model.safetensors")
        self.assert_refused_without_weights("enough", "generate", "--memory-budget=9MiB", "Hi")

    def test_sound_models_are_downloaded_and_run(self):
        for command, *flags in [
            ["generate", "--draft=owner/other", "--max-tokens=1", "Hi"],
            ["perplexity", "--against=owner/other", "-"],
        ]:
            shutil.rmtree(self.cache, ignore_errors=True)
            done = cria(command, "hf.co/owner/model", *flags, stdin=b"abc", env=self.env)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(len(list(self.cache.glob("*/snapshots/*/model.safetensors"))), 2)

    def test_list_shows_what_pull_fetched_and_cria_can_run(self):
        def listed(*flags):
            return run("cria", "list", *flags, env=self.env)

        self.assertEqual((listed().stdout, listed("--json").stdout), ("", ""))
        self.assertIn("try: cria pull", listed().stderr)
        path = Path(
            run("cria", "pull", "owner/model", "--revision=v2", env=self.env).stdout.strip()
        )
        self.assertEqual(
            (path / "config.json").read_text(), (self.model / "config.json").read_text()
        )
        other = Path(run("cria", "pull", "owner/other", env=self.env).stdout.strip())
        self.assertRegex(
            listed().stdout, r"\nowner/model +v2 +29\.\d MiB +llama\nowner/other +main"
        )
        (other / "config.json").unlink()
        (other / "config.json").write_text('{"model_type": "bert"}')
        [line] = map(json.loads, listed("--json").stdout.splitlines())
        self.assertEqual((line["name"], line["path"]), ("owner/model", str(path)))
        self.assertEqual(line["bytes"], sum(file.stat().st_size for file in self.model.iterdir()))
        self.assertIn("bert", failure_line(self, run("cria", "pull", "owner/other", env=self.env)))

    def test_pull_downloads_no_weights_that_cannot_run(self):
        (self.model / "config.json").write_text('{"model_type": "bert"}')
        done = run("cria", "pull", "owner/model", env=self.env)
        self.assertEqual(done.returncode, 1)
        self.assertLess(sum(self.sent), 100_000)

    def test_every_command_asks_for_the_revision_of_its_model(self):
        (self.model / "tokenizer.json").write_text("{")
        for command in [
            *(["generate", "Hi"], ["explain", "Hi"], ["tokenize", "Hi"], ["chat"], ["info"]),
            *(["batch", "-"], ["perplexity", "-"], ["serve", "--port=0"], ["check"]),
        ]:
            self.asked.clear()
            self.assert_refused_without_weights("tokenizer.json", *command, "--revision=v2")
            self.assertIn("/resolve/v2/", self.asked[0])
        done = cria("info", self.model, "--revision=v2")
        self.assertIn("revision is for a Hub model", failure_line(self, done))

    def test_without_a_temporary_folder_the_small_files_are_still_judged(self):
        self.env["TMPDIR"] = str(self.model / "missing")
        done = cria("generate", "owner/model", "--max-tokens=0", "Hi", env=self.env)
        self.assertEqual(done.returncode, 0, done.stderr)
        for file, text in [("tokenizer.json", "{"), ("config.json", '{"model_type": "bert"}')]:
            (self.model / file).write_text(text)
            self.assert_refused_without_weights(file, "generate", "Hi")


class Advice(WithHollowModel):
    def advice(self, *flags):
        line = failure_line(self, cria("generate", self.model, *flags, "Hi"))
        return remedies(line)

    def test_names_the_mildest_quantisation_that_fits(self):
        def formats(*flags):
            return re.findall(r"quantize (\w+)", " ".join(self.advice(*flags)))

        self.assertEqual(formats("--memory-budget=26MiB", "--max-context=256"), ["int8"])
        self.assertEqual(formats("--memory-budget=15MiB"), ["int4"])
        self.assertEqual(formats("--memory-budget=15MiB", "--quantize=int8"), ["int4"])
        self.assertEqual(formats("--memory-budget=2MiB"), [])

    def test_says_when_a_remedy_leaves_a_short_context(self):
        int8, int4, _ = self.advice("--memory-budget=25MiB")
        context = self.info("--memory-budget=25MiB", "--quantize=int8")["max_context"]
        self.assertEqual(
            (int8, int4), (f"quantize int8 (for a context of {context})", "quantize int4")
        )

    def test_every_remedy_fits_with_the_flags_that_were_given(self):
        for budget, context in [(2, 0), (15, 16384), (26, 0), (26, 4096), (36, 8192), (48, 16384)]:
            given = {"memory_budget": f"{budget}MiB", "max_context": context}
            for remedy in remedies(self.info(*as_flags(given))["problem"]):
                changes = dict(change.split()[:2] for change in remedy.split(" and "))
                self.assertTrue(self.info(*as_flags(given | changes))["fits"], (given, remedy))

    def test_suggests_a_smaller_file_for_a_quantised_one(self):
        done = cria("generate", PARITY / "gguf/llama_q4_k_m.gguf", "--memory-budget=100KiB", "Hi")
        self.assertIn("fewer bits", failure_line(self, done))

    def test_names_a_cache_that_fits(self):
        [first, *_] = self.advice("--memory-budget=48MiB", "--kv-tokens=32768")
        self.assertEqual(first, "the default kv_tokens")
        self.assertTrue(self.info("--memory-budget=48MiB")["fits"])

    def test_names_a_budget_that_is_about_the_least(self):
        [*_, budget] = self.advice("--memory-budget=2MiB", "--kv-tokens=512")
        mebibytes = int(re.fullmatch(r"memory_budget (\d+)MiB", budget)[1])
        self.assertTrue(self.info(f"--memory-budget={mebibytes}MiB", "--kv-tokens=512")["fits"])
        self.assertFalse(self.info("--memory-budget=30MiB", "--kv-tokens=512")["fits"])
        self.assertLess(mebibytes, 40)

    def test_large_sizes_are_in_gibibytes_and_the_flag_takes_them_back(self):
        flags = ["--kv-tokens=1000000", "--max-batch=64"]
        line = failure_line(
            self, cria("generate", self.model, *flags, "--memory-budget=1.5GiB", "a")
        )
        self.assertRegex(line, r"memory_budget is 1\.50 GiB and 1\.9\d GiB is needed")
        [budget] = re.findall(r"memory_budget (\d\.\d\dGiB)", line)
        self.assertTrue(self.info(*flags, "--memory-budget", budget)["fits"])
        for size in ["1.5.5GiB", "-1.5GiB", ".GiB", "1.5 zebras", "99999999999999.5GiB"]:
            done = cria("info", self.model, f"--memory-budget={size}")
            self.assertIn("--memory-budget", failure_line(self, done))

    def test_names_changes_that_only_fit_together(self):
        flags = ["--memory-budget=26MiB", "--draft", self.model, "--max-step-tokens=8192"]
        together = "quantize int8 and the default max_step_tokens and no draft"
        self.assertEqual(self.advice(*flags)[0].partition(" (for a context")[0], together)


class Perplexity(unittest.TestCase):
    def measure(self, text, *flags, model=MODEL):
        done = cria("perplexity", model, "--json", *flags, "-", stdin=text.encode())
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_is_that_of_transformers(self):
        logprobs = EXPECTED["prompt_logprobs"]
        found = self.measure(EXPECTED["prompt"])
        self.assertEqual((found["tokens"], found["window"]), (len(logprobs), 512))
        self.assertAlmostEqual(
            math.log(found["perplexity"]), -sum(logprobs) / len(logprobs), delta=0.001
        )

    def test_windows_predict_each_token_once_and_each_start_with_bos(self):
        text = "abcdefghij"
        with tempfile.TemporaryDirectory() as folder:
            with_bos = Path(shutil.copytree(MODEL, Path(folder, "model")))
            tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
            tokenizer["post_processor"] = {
                "type": "TemplateProcessing",
                "single": [{"SpecialToken": {"id": "!"}}, {"Sequence": {"id": "A"}}],
                "special_tokens": {"!": {"ids": [tokenizer["model"]["vocab"]["!"]]}},
            }
            (with_bos / "tokenizer.json").write_text(json.dumps(tokenizer))
            # A letter is a token. In each window, those after the bar are predicted.
            for model, windows in [
                (MODEL, ["a|bcde", "e|fghi", "i|j"]),
                (with_bos, ["!|abcd", "!d|efg", "!g|hij"]),
            ]:
                logprobs = []
                for window in windows:
                    flags = ["--echo", "--max-tokens=0", window.replace("|", "")]
                    result = json.loads(cria("generate", MODEL, *flags).stdout)
                    logprobs += result["prompt_logprobs"][window.index("|") :]
                found = self.measure(text, "--max-context=5", model=model)
                self.assertEqual(found["tokens"], len(logprobs))
                expected = -sum(logprobs) / len(logprobs)
                self.assertAlmostEqual(math.log(found["perplexity"]), expected, delta=1e-5)

    def test_compares_with_another_model(self):
        text, other = EXPECTED["prompt"], PARITY / "tiny_qwen2"
        itself = self.measure(text, "--against", MODEL)
        self.assertEqual(itself["against_perplexity"], itself["perplexity"])
        self.assertEqual(itself["agreement"], 1)
        found = self.measure(text, "--against", other)
        self.assertEqual(found["against_perplexity"], self.measure(text, model=other)["perplexity"])
        self.assertLess(found["agreement"], 0.5)

    def test_the_window_suits_both_models(self):
        with tempfile.TemporaryDirectory() as folder:
            short = Path(shutil.copytree(MODEL, Path(folder, "model")))
            config = json.loads((MODEL / "config.json").read_text())
            (short / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8}))
            self.assertEqual(self.measure(EXPECTED["prompt"], "--against", short)["window"], 8)

    def test_the_window_shrinks_to_the_cache(self):
        flags = ["--against", MODEL, "--max-context=64", "--kv-tokens=16"]
        self.assertEqual(self.measure(EXPECTED["prompt"], *flags)["window"], 16)

    def test_only_the_first_model_is_quantised(self):
        text = EXPECTED["prompt"]
        found = self.measure(text, "--quantize=int4", "--against", MODEL)
        self.assertEqual(found["against_perplexity"], self.measure(text)["perplexity"])
        self.assertNotEqual(found["perplexity"], found["against_perplexity"])

    def test_refusals(self):
        def refusal(text, *flags):
            return failure_line(self, cria("perplexity", MODEL, *flags, "-", stdin=text))

        self.assertIn("too short", refusal(b"a"))
        with tempfile.TemporaryDirectory() as folder:
            write_hollow_model(Path(folder))
            flags = ["--memory-budget=20MiB", "--against", folder]
            self.assertIn("--against does not fit", refusal(b"abc", *flags))
        self.assertIn("too short", refusal(b"abc", "--max-context=1"))
        self.assertIn("UTF-8", refusal(b"ab\xff"))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(MODEL, folder, dirs_exist_ok=True)
            shutil.copy(PARITY.parent / "tokenizer" / "byte_level.json", f"{folder}/tokenizer.json")
            self.assertIn("same vocabulary", refusal(b"abc", "--against", folder))
