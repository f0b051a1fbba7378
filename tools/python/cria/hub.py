"""Models from the Hugging Face Hub, in huggingface_hub's own cache."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from cria import _native
from cria._progress import Bar, log
from cria.options import HubOptions, ModelPath, encode_path, to_json

ProgressCallback = Callable[[str, int, int], None]
"""Told a file's name, the bytes received, and all its bytes or 0, on another thread."""


@dataclass(frozen=True, slots=True)
class Preview:
    """A model without its weights, for `Tokenizer` and `estimate`."""

    path: Path
    """It lasts as long as this object. Weights that are missing there read as zeros."""
    download_bytes: int
    """What `resolve` would still download."""
    _owner: object = field(repr=False)


@dataclass(frozen=True, slots=True)
class CachedModel:
    name: str
    """As `resolve` takes it."""
    revision: str
    path: Path
    bytes: int


def _fetch(
    name: str,
    take: Callable[[int], Any],
    model: ModelPath,
    options: HubOptions,
    on_log: Callable[[str], None] | None,
    on_progress: ProgressCallback | None,
) -> Any:
    arguments = encode_path(model), to_json(options)
    with Bar("B") as bar:

        def on_event(event: dict[str, Any]) -> None:
            if "log" in event:
                (on_log or log.warning)(event["log"])
            else:
                show = on_progress or bar.show
                show(event["file"], event["received_bytes"], event["total_bytes"])

        return _native.watched(lambda *sink: take(_native.call(name, *arguments, *sink)), on_event)


def resolve(
    model: ModelPath,
    *,
    on_log: Callable[[str], None] | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[HubOptions],
) -> Path:
    """The folder or GGUF file of `model`, downloading what is missing or new.

    It is a path, "owner/name", "owner/name:Q4_K_M" or the URL of either. With no `on_progress`, a
    terminal gets a progress bar. `on_log`, or else the logger "cria", is told if an update fails
    and the cached model is used instead.
    """
    path = _fetch("hub_resolve", _native.take_bytes, model, options, on_log, on_progress)
    return Path(os.fsdecode(path))


def preview(
    model: ModelPath,
    *,
    on_log: Callable[[str], None] | None = None,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[HubOptions],
) -> Preview:
    """As `resolve`, except that of weights which the cache lacks, it fetches only the headers."""
    take = partial(_native.Handle, "hub_preview")
    handle = _fetch("hub_preview_open", take, model, options, on_log, on_progress)
    path = Path(os.fsdecode(_native.function("hub_preview_path")(handle)))
    return Preview(path, _native.function("hub_preview_download_bytes")(handle), handle)


def cached_models() -> list[CachedModel]:
    """The models of which the cache has every part, whichever client fetched them."""
    listed = _native.ask("hub_cached_models")
    return [CachedModel(**model | {"path": Path(model["path"])}) for model in listed]
