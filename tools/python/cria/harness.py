"""A back end for lm-evaluation-harness: `lm_eval.simple_evaluate(HarnessModel(engine), ...)`."""

from collections import defaultdict
from typing import Any

from lm_eval.api.model import TemplateLM
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from cria.engine import Engine
from cria.options import Request
from cria.results import Result

_DEFAULT_GENERATED_TOKENS = 256  # as in the harness's own back ends
_MOST_CONTINUATIONS = 4096


class HarnessModel(TemplateLM):  # type: ignore[misc]
    """Scores and generates as the harness's transformers back end does."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.max_length = engine.info().max_context

    @property
    def eot_token_id(self) -> int:
        eos = self.tok_encode(self.engine.tokenizer.eos_text(), add_special_tokens=False)
        return (eos or self.engine.info().eos_tokens)[0]

    @property
    def prefix_token_id(self) -> int:
        """What an empty context becomes: BOS, or else EOS."""
        bos = self.tok_encode(self.engine.tokenizer.bos_text(), add_special_tokens=False)
        return bos[0] if bos else self.eot_token_id

    def tok_encode(
        self, string: str, add_special_tokens: bool | None = None, **_: Any
    ) -> list[int]:
        return self.engine.tokenizer.tokenize(string, add_special_tokens is not False)

    def _run(self, requests: list[Request], disable_tqdm: bool) -> list[Result]:
        results = self.engine.generate(requests, progress=not disable_tqdm)
        for result in results:
            if result.error:
                raise result.error
        return results

    def _loglikelihood_tokens(
        self, requests: list[tuple[Any, list[int], list[int]]], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        """The answers to one question are continuations of one request, which reads it once."""
        groups: defaultdict[tuple[int, tuple[int, ...]], list[int]] = defaultdict(list)
        for index, (_, context, ending) in enumerate(requests):
            kept = context[-max(self.max_length - len(ending), 1) :]
            groups[index // _MOST_CONTINUATIONS, tuple(kept)].append(index)
        batch = [
            Request(prompt=context, continuations=[requests[i][2] for i in indices], logprobs=1)
            for (_, context), indices in groups.items()
        ]
        scores = [(0.0, False)] * len(requests)
        for indices, result in zip(groups.values(), self._run(batch, disable_tqdm), strict=True):
            for index, choice in zip(indices, result.choices, strict=True):
                greedy = [top[0].token for top in choice.top_logprobs] == choice.tokens
                scores[index] = (choice.score or 0.0, greedy)
        return scores

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        # A window's last token is scored and never read, but takes a place in the context.
        windows = [
            (index, context, ending)
            for index, request in enumerate(requests)
            for context, ending in map(
                make_disjoint_window,
                get_rolling_token_windows(
                    self.tok_encode(request.args[0]), self.prefix_token_id, self.max_length - 1, 1
                ),
            )
        ]
        totals = [0.0] * len(requests)
        scores = self._loglikelihood_tokens(windows, disable_tqdm)
        for (index, *_), (score, _) in zip(windows, scores, strict=True):
            totals[index] += score
        return totals

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        batch: list[Any] = []
        for request in requests:
            prompt, stated = request.args
            keys = dict(stated)
            if not keys.pop("do_sample", keys.get("temperature", 0) > 0):
                keys["temperature"] = 0
            stops = keys.pop("until", None) or []
            keys["stop"] = [stops] if isinstance(stops, str) else [one for one in stops if one]
            length = keys.pop("max_new_tokens", _DEFAULT_GENERATED_TOKENS)
            keys["max_tokens"] = keys.pop("max_gen_toks", length)
            batch.append({"prompt": prompt, "truncate_prompt_tokens": -1, **keys})
        return [result.choices[0].text for result in self._run(batch, disable_tqdm)]
