"""/tokenize and /detokenize, in vLLM's shapes and llama.cpp's."""

import json
import unittest

from commands import MODEL
from serving import make_chat_model, post, serve, token_ids

(BOS,), (EOS,) = token_ids("Y"), token_ids("Z")


def make_model():
    """Its tokenizer puts <s> and </s> around a text."""
    tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {"<s>": vocabulary.pop("Y"), "</s>": vocabulary.pop("Z")}
    vocabulary.update(special)
    tokenizer["added_tokens"] = [
        {"id": id_, "content": name, "special": True} for name, id_ in special.items()
    ]
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in special)
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [first, {"Sequence": {"id": "A", "type_id": 0}}, last],
        "special_tokens": {name: {"id": name, "ids": [id_]} for name, id_ in special.items()},
    }
    return make_chat_model({"tokenizer.json": json.dumps(tokenizer)})


class Tokenize(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(serve(model=make_model()))

    def tokenize(self, **body):
        status, reply = post(self.server, "/tokenize", body)
        self.assertEqual(status, 200, reply)
        return reply

    def test_each_server_has_its_own_default_for_special_tokens(self):
        bare = [*token_ids("a"), EOS]
        chat = {"messages": [{"role": "user", "content": "</s>"}]}
        for body, tokens in (
            ({"prompt": "a</s>", "model": "any"}, [BOS, *bare, EOS]),
            ({"prompt": "a</s>", "add_special_tokens": False}, bare),
            ({"content": "a</s>"}, bare),
            ({"content": "a</s>", "add_special": True}, [BOS, *bare, EOS]),
            ({"content": "a</s>", "parse_special": False}, token_ids("a</s>")),
            ({"content": ""}, []),
            (chat, token_ids("user:</s>|>")),
            (chat | {"add_special_tokens": True}, [BOS, *token_ids("user:</s>|>"), EOS]),
            (chat | {"reasoning_effort": "none"}, token_ids("user:</s>|!>")),
        ):
            reply = {"count": len(tokens), "max_model_len": 512, "tokens": tokens}
            self.assertEqual(self.tokenize(**body), reply, body)

    def test_a_chat_with_tools_has_the_tokens_that_it_would_run_with(self):
        tools = [{"type": "function", "function": {"name": "f"}}]
        body = {"messages": [{"role": "user", "content": "Hi"}], "tools": tools}
        more = {"max_tokens": 1, "return_token_ids": True}
        reply = post(self.server, "/v1/chat/completions", body | more)[1]
        self.assertEqual(self.tokenize(**body)["tokens"], reply["prompt_token_ids"])

    def test_spellings(self):
        pieces = zip([*token_ids("aé"), EOS], ["a", [0xC3], [0xA9], "</s>"], strict=True)
        self.assertEqual(
            self.tokenize(content="aé</s>", with_pieces=True)["tokens"],
            [{"id": id_, "piece": piece} for id_, piece in pieces],
        )
        self.assertEqual(
            self.tokenize(prompt="a", return_token_strs=True)["token_strs"], ["<s>", "a", "</s>"]
        )

    def test_detokenize(self):
        for tokens, text in ([BOS, *token_ids("aé")], "<s>aé"), ([], ""):
            reply = post(self.server, "/detokenize", {"tokens": tokens})
            self.assertEqual(reply, (200, {"prompt": text, "content": text}))

    def test_refusals(self):
        for path, body, word in (
            ("/tokenize", {}, "prompt"),
            ("/tokenize", {"content": 1}, "content"),
            ("/tokenize", {"prompt": "a", "warmth": 1}, "warmth"),
            ("/detokenize", {}, "tokens"),
            ("/detokenize", {"tokens": [256]}, "256"),
        ):
            status, reply = post(self.server, path, body)
            self.assertEqual(status, 400)
            self.assertIn(word, reply["error"]["message"])
