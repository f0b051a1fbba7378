from array import array
from collections.abc import Iterable, Sequence
from typing import Self, Unpack

from cria import hub
from cria._native import Handle, ask, call
from cria.options import Message, ModelPath, RequestOptions, encode_path, request_json
from cria.results import RenderedChat, build


class Tokenizer:
    """A model's tokenizer and chat template, without its weights. Any thread may use it."""

    def __init__(
        self, model: ModelPath, *, chat_template: str = "", revision: str | None = None
    ) -> None:
        """`model` is as for `Engine`. `chat_template` is Jinja text in place of the model's."""
        found = hub.preview(model, weights=False, revision=revision)
        pointer = call("tokenizer_open", encode_path(found.path), chat_template.encode())
        self._handle = Handle("tokenizer", pointer)

    @classmethod
    def _of(cls, pointer: int) -> Self:
        tokenizer = cls.__new__(cls)
        tokenizer._handle = Handle("tokenizer", pointer)
        return tokenizer

    def tokenize(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """With special tokens, exactly as a prompt would be."""
        data = text.encode()
        return list(ask("tokenizer_tokenize", self._handle, data, len(data), add_special_tokens))

    def tokenize_plain(self, text: str) -> list[int]:
        """For a document from elsewhere: no added token comes from it, or is put around it."""
        data = text.encode()
        return list(ask("tokenizer_tokenize_plain", self._handle, data, len(data)))

    def detokenize(self, tokens: Iterable[int], skip_special_tokens: bool = True) -> str:
        """Their text. Raises for an id that the tokenizer lacks."""
        ids = array("i", tokens)
        return str(
            ask("tokenizer_detokenize", self._handle, *ids.buffer_info(), skip_special_tokens)
        )

    def token_bytes(self, token: int) -> bytes:
        """What it adds to a text, which may be part of a character. A special token adds none."""
        return bytes(ask("tokenizer_token", self._handle, *array("i", [token]))["bytes"])

    def token_spelling(self, token: int) -> bytes:
        """As `token_bytes`, except that a special token is spelt."""
        return bytes(ask("tokenizer_token", self._handle, *array("i", [token]))["spelling"])

    def render_chat(
        self, messages: Sequence[Message] | None = None, /, **options: Unpack[RequestOptions]
    ) -> RenderedChat:
        """The prompt of such a request. It knows no context, so it drops no message."""
        request = request_json({"messages": messages, **options})
        return build(RenderedChat, ask("tokenizer_render_chat", self._handle, request))

    def has_chat_template(self) -> bool:
        """Whether the model comes with one, sound or not."""
        return bool(ask("tokenizer_info", self._handle)["has_chat_template"])

    def bos_text(self) -> str:
        """The spelling of the start-of-sequence token, which may never be added, or nothing."""
        return str(ask("tokenizer_info", self._handle)["bos_text"])

    def eos_text(self) -> str:
        """The spelling of the end-of-sequence token, or nothing."""
        return str(ask("tokenizer_info", self._handle)["eos_text"])
