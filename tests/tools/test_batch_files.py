"""What `cria batch` does with a whole file: defaults, OpenAI's format, and resuming."""

import json
import signal
import subprocess
import time
import unittest

from commands import (
    BIN,
    EXPECTED,
    GREEDY,
    PARITY,
    copy_model,
    cria,
    failure_line,
    lengthen_context,
    results,
)

HI = [{"role": "user", "content": "Hi"}]
ENDLESS = {"prompt": "Hi", "ignore_eos": True}


def jsonl(lines):
    return "".join((x if isinstance(x, str) else json.dumps(x)) + "\n" for x in lines).encode()


def openai(custom_id, url, **body):
    return {"custom_id": custom_id, "method": "POST", "url": f"/v1/{url}", "body": body}


class WithModel(unittest.TestCase):
    def setUp(self):
        self.model = copy_model(self)
        template = "{% for m in messages %}{{ m.content }}|{% endfor %}{{ tail }}"
        (self.model / "chat_template.jinja").write_text(template)

    def batch(self, lines, *flags):
        return cria("batch", *flags, "-", model=self.model, stdin=jsonl(lines))


class Defaults(WithModel):
    def test_a_flag_is_a_key_of_every_line_that_lacks_it(self):
        flags = ["--max-tokens=5", "--seed=3", "--n=2", "--regex=[a-f]+"]
        flags += ['--chat-template-kwargs={"tail": "!!"}']
        common = {"max_tokens": 5, "seed": 3, "n": 2, "regex": "[a-f]+"}
        lines, spelt = zip(
            ({"prompt": "a"}, {}),
            ({"prompt": "a", "n": 1, "max_tokens": 2}, {}),
            ({"prompt": "a", "max_tokens": None}, {"max_tokens": 5}),
            ({"prompt": "a", "json_schema": {"const": 7}}, {"regex": None}),
            ({"messages": HI}, {"chat_template_kwargs": {"tail": "!!"}}),
            strict=True,
        )
        done = self.batch(lines, *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        by_hand = [common | line | more for line, more in zip(lines, spelt, strict=True)]
        self.assertEqual(results(done), results(self.batch(by_hand)))

    def test_an_id_keeps_its_spelling(self):
        done = self.batch(['{"id": 1.10, "prompt": "a"}'], "--max-tokens=1")
        self.assertTrue(done.stdout.startswith('{"id":1.10,'), done.stdout)

    def test_they_yield_to_openais_names_for_the_same_thing(self):
        seven = {"type": "json_schema", "json_schema": {"schema": {"const": 7}}}
        lines = [
            openai("a", "chat/completions", messages=HI),
            openai("b", "chat/completions", messages=HI, response_format=seven),
            openai("c", "responses", input="Hi", max_output_tokens=2),
        ]
        done = self.batch(lines, "--max-tokens=4", "--regex=x+", "--ignore-eos", "--min-tokens=1")
        a, b, c = (line["response"]["body"] for line in results(done))
        self.assertEqual(a["choices"][0]["message"]["content"][:1], "x")
        self.assertLessEqual(a["usage"]["completion_tokens"], 4)
        self.assertEqual(b["choices"][0]["message"]["content"], "7")
        self.assertEqual(c["usage"]["output_tokens"], 2)


class OpenAi(WithModel):
    def test_each_endpoint_answers_as_crias_own_keys_do(self):
        short = {"temperature": 0, "max_tokens": 8}
        lines = [
            openai("a", "completions", model="any", user="ann", **GREEDY),
            openai("b", "chat/completions", messages=HI, **short),
            GREEDY,
            {"messages": HI, **short},
        ]
        done = self.batch(lines)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        completion, chat, *own = results(done)
        self.assertEqual(list(chat), ["id", "custom_id", "response", "error"])
        self.assertEqual(list(chat["response"]), ["status_code", "request_id", "body"])
        self.assertEqual((chat["custom_id"], chat["error"]), ("b", None))
        self.assertEqual(chat["response"]["status_code"], 200)
        self.assertNotEqual(chat["id"], completion["id"])
        texts = [
            completion["response"]["body"]["choices"][0]["text"],
            chat["response"]["body"]["choices"][0]["message"]["content"],
        ]
        self.assertEqual(texts, [result["choices"][0]["text"] for result in own])

    def test_an_embedding_model_takes_no_defaults(self):
        self.model = PARITY.parent / "embedding" / "saved"
        [line] = results(self.batch([openai("a", "embeddings", input=["x", "y"])], "--seed=1"))
        self.assertEqual(len(line["response"]["body"]["data"]), 2)

    def test_a_refusal_is_a_response_and_a_malformed_line_is_an_error(self):
        good = openai("a", "completions", **GREEDY)
        refused = {
            "top_p": openai("a", "completions", prompt="a", top_p=2),
            "stream": openai("a", "completions", prompt="a", stream=True),
        }
        malformed = {
            "url must be one of": good | {"url": "/api/chat"},
            "method must be POST": good | {"method": "GET"},
            "custom_id": good | {"custom_id": None},
            "headers is an unknown key": good | {"headers": {}},
            "JSON": "{oops",
        }
        done = self.batch([*refused.values(), *malformed.values(), good])
        self.assertEqual((done.returncode, done.stderr.count("cria: line ")), (1, 7))
        *lines, last = results(done)
        for key, line in zip(refused, lines[:2], strict=True):
            self.assertEqual((line["response"]["status_code"], line["error"]), (400, None))
            self.assertEqual(line["response"]["body"]["error"]["param"], key)
        for cause, line in zip(malformed, lines[2:], strict=True):
            self.assertIsNone(line["response"])
            self.assertIn(cause, line["error"]["message"])
        self.assertEqual(last["response"]["status_code"], 200)

    def test_more_prompts_than_the_queue_holds_all_finish(self):
        lines = [openai(str(i), "completions", prompt=[[1]] * 500, max_tokens=1) for i in range(12)]
        done = self.batch(lines)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual([line["custom_id"] for line in results(done)], list(map(str, range(12))))


class Resuming(WithModel):
    """No two runs give a result the same timings, so an equal line was not computed again."""

    def setUp(self):
        super().setUp()
        self.output = self.model.parent / "out.jsonl"
        self.next_version = self.model.parent / "out.jsonl.cria-resuming"
        self.lines = [{**GREEDY, "id": i} for i in range(4)]

    def resume(self, lines, status=0):
        done = self.batch(lines, "-o", self.output)
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertFalse(self.next_version.exists())
        return self.output.read_bytes().splitlines(keepends=True)

    def start(self, lines, growing, count):
        """Leaves the input open, and waits until the file `growing` has `count` lines."""
        command = [BIN / "cria", "batch", "-m", self.model, "--device=cpu", "-o", self.output, "-"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.enterContext(process)
        self.addCleanup(process.kill)
        process.stdin.write(jsonl(lines))
        process.stdin.flush()
        while not growing.exists() or growing.read_bytes().count(b"\n") < count:
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process

    def assert_whole(self, written):
        found = [(line["id"], line["choices"][0]["tokens"]) for line in map(json.loads, written)]
        self.assertEqual(found, [(i, EXPECTED["tokens"][:8]) for i in range(4)])

    def test_a_file_cut_anywhere_is_completed(self):
        first = self.resume(self.lines)
        two = b"".join(first[:2])
        for contents, kept in [
            (two, 2),
            (two + first[2][:30], 2),
            (two + b"\0" * 9, 2),
            (two + first[2][:-1], 3),
            (first[0][:1], 0),
            (b"\xef\xbb\xbf" + two.replace(b"\n", b"\r\n\r\n"), 2),
            (b"".join(first), 4),
        ]:
            with self.subTest(contents[-40:]):
                self.output.write_bytes(contents)
                written = self.resume(self.lines)
                self.assert_whole(written)
                self.assertEqual([line in first for line in written], [i < kept for i in range(4)])

    def test_failed_lines_run_again_and_the_finished_ones_around_them_stay(self):
        first = self.resume(["{oops", self.lines[1], self.lines[2] | {"top_p": 2}], status=1)
        self.output.chmod(0o600)
        written = self.resume(self.lines)
        self.assert_whole(written)
        self.assertEqual((written[1], self.output.stat().st_mode & 0o777), (first[1], 0o600))

    def test_what_a_signal_cancelled_runs_again(self):
        lengthen_context(self.model)
        slow = [ENDLESS | {"id": 1}, openai("c", "completions", **ENDLESS)]
        # More than a pipe holds, so the lines before it have been read once it is written.
        padding = " " * (1 << 18)
        process = self.start([GREEDY, *slow, padding], self.output, 1)
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        first = self.output.read_bytes().splitlines(keepends=True)
        self.assertIn(b'"finish_reason":"cancelled"', first[1])
        self.assertEqual(json.loads(first[2])["error"]["code"], "batch_cancelled")
        lines = [GREEDY, self.lines[1], openai("c", "completions", **GREEDY)]
        written = self.resume(lines)
        self.assertEqual(written[0], first[0])
        self.assertNotIn(b"cancelled", b"".join(written))
        self.assertEqual(self.resume(lines), written)

    def test_a_resumed_run_that_is_killed_loses_neither_its_lines_nor_the_earlier_ones(self):
        first = self.resume([self.lines[0], "{oops", "{oops", self.lines[3]], status=1)
        process = self.start(self.lines[:2], self.next_version, 2)
        second = self.batch(self.lines, "-o", self.output)
        self.assertIn("another batch is writing", failure_line(self, second))
        process.kill()
        process.wait()
        mended = self.next_version.read_bytes().splitlines(keepends=True)[1]
        with self.next_version.open("ab") as file:
            file.write(b'{"id":2,"choi')
        written = self.resume(self.lines)
        self.assert_whole(written)
        self.assertEqual([written[0], written[1], written[3]], [first[0], mended, first[3]])

    def test_removing_the_output_starts_again(self):
        first = self.resume(self.lines)
        self.output.rename(self.next_version)
        self.assertFalse(set(first) & set(self.resume(self.lines)))

    def test_another_file_is_refused_and_left_as_it_was(self):
        whole = b"".join(self.resume(self.lines))
        for contents, lines, cause in [
            (b"my notes", self.lines, "line 1 of"),
            (jsonl(self.lines), self.lines, "is not a batch's result"),
            (whole[:30] + b"\n" + whole, self.lines, "line 1 of"),
            (whole, self.lines[:2], "more results than the input has requests"),
            (whole, [self.lines[0], self.lines[2]], "line 2 of the input has the id 2"),
        ]:
            with self.subTest(cause):
                self.output.write_bytes(contents)
                done = self.batch(lines, "-o", self.output)
                self.assertEqual((done.returncode, self.output.read_bytes()), (1, contents))
                self.assertIn(cause, done.stderr)
                self.assertFalse(self.next_version.exists())

    def test_another_requests_answer_is_never_kept(self):
        template = self.model.parent / "other.jinja"
        template.write_text("{{ messages[0].content }}")
        other_model = copy_model(self)
        for wrap in dict, lambda **body: openai("a", "completions", **body):
            self.output.unlink(missing_ok=True)
            lines = [wrap(**GREEDY), "", wrap(**GREEDY)]
            first = self.resume(lines)
            for changed, flags, model, number in [
                ([*lines[:2], wrap(**GREEDY | {"prompt": "b"})], [], self.model, 3),
                (lines, ["--seed=1"], self.model, 1),
                (lines, ["--kv-dtype=int8"], self.model, 1),
                (lines, ["--chat-template-file", template], self.model, 1),
                (lines, [], other_model, 1),
            ]:
                words = [*flags, "-o", self.output, "-"]
                done = cria("batch", *words, model=model, stdin=jsonl(changed))
                self.assertEqual((done.returncode, self.output.read_bytes()), (1, b"".join(first)))
                self.assertIn(f"line {number} of the input came from another request", done.stderr)
            # Neither a default that every line overrides nor a limit changes a result.
            done = self.batch(lines, "--max-tokens=1", "--max-batch=2", "-o", self.output)
            self.assertEqual((done.returncode, self.output.read_bytes()), (0, b"".join(first)))
        self.assertEqual(list(json.loads(first[0])), ["id", "custom_id", "response", "error"])

    def test_standard_output_has_no_digest_and_cannot_be_resumed(self):
        printed = self.batch([GREEDY, openai("a", "completions", **GREEDY)]).stdout
        own, other = map(json.loads, printed.splitlines())
        self.assertNotIn("digest", own)
        self.assertRegex(other["id"], "^batch_req_[0-9a-f]+$")
        self.output.write_text(printed)
        self.assertIn("has no digest", self.batch([GREEDY], "-o", self.output).stderr)

    def test_a_file_of_requests_is_checked_before_the_model_loads(self):
        requests = self.model.parent / "in.jsonl"
        first = self.resume(self.lines[:2])
        requests.write_bytes(jsonl(self.lines))
        done = cria("batch", requests, "-o", self.output, model=self.model)
        self.assertEqual(done.returncode, 0, done.stderr)
        written = self.output.read_bytes().splitlines(keepends=True)
        self.assert_whole(written)
        self.assertEqual(written[:2], first)
        (self.model / "config.json").unlink()
        requests.write_bytes(jsonl([*self.lines[:3], self.lines[3] | {"prompt": "b"}]))
        done = cria("batch", requests, "-o", self.output, model=self.model)
        self.assertIn("line 4 of the input came from", failure_line(self, done))
        self.assertEqual(self.output.read_bytes(), b"".join(written))

    def test_a_refusal_does_not_wait_for_running_lines(self):
        lengthen_context(self.model)
        first = self.resume(["{oops", GREEDY], status=1)
        written = self.resume([ENDLESS, GREEDY | {"prompt": "b"}], status=1)
        self.assertIn(b'"finish_reason":"cancelled"', written[0])
        self.assertEqual(written[1:], first[1:])

    def test_an_output_that_cannot_be_written_is_named(self):
        for path in [self.model, "/dev/full"]:
            done = self.batch(self.lines, "-o", path)
            self.assertIn(f"cannot write {path}", failure_line(self, done))
