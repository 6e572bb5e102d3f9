"""Text from a causal language model, token by token, reusing the work done for earlier prompts."""

import inspect
import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import ConfigurationError, require
from .. import errors

KEPT_PREFIXES = 4
KEPT_TOKENS = 2500  # About 0.5 GB for the default model.
_PROMPT_BLOCK = 512
_WIDENED_FROM_TOKENS = 6
_WIDENED_ROWS = 512


@dataclass
class Tally:
    """What the generations behind one reply read and wrote, and why the last of them ended."""

    read: int = 0
    cached: int = 0
    written: int = 0
    finish_reason: str = "stop"
    _prompt: tuple[int, ...] = ()

    def begin(self, prompt: list[int], cached: int) -> None:
        """A prompt that only continues the one before is not counted twice."""
        again = min(_common(self._prompt, prompt), cached)
        self.read += len(prompt) - again
        self.cached += cached - again
        self._prompt, self.finish_reason = tuple(prompt), "stop"


class Engine:
    """Each generation has a cache of its own, and threads take turns token by token.

    So no lock is held while a consumer reads, and one that walks away blocks nobody.
    """

    def __init__(self, folder: Path, device: str) -> None:
        self._torch, self._library = require("torch", "local"), require("transformers", "local")
        self._tokenizer = self._library.AutoTokenizer.from_pretrained(folder)
        if not self._tokenizer.chat_template:
            raise ConfigurationError("This model has no chat template; choose an instruction-tuned one.")
        self._model = self._library.AutoModelForCausalLM.from_pretrained(folder, dtype=self._torch.bfloat16)
        self._model.to(device).eval()
        if device == "cpu" and not _has_bfloat16(self._torch):
            _widen_products(self._torch, self._model)
        self.context: int = getattr(self._model.config.get_text_config(), "max_position_embeddings", 4096)
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self.control_tokens = [str(t) for t in self._tokenizer.added_tokens_decoder.values() if t.special]
        renamed = "cache" in inspect.signature(self._model.forward).parameters  # Within transformers 5.
        self._cache_argument = "cache" if renamed else "past_key_values"
        self._lock = threading.Lock()
        self._prefixes: list[tuple[list[int], list[tuple[Any, Any]]]] = []

    def render(self, messages: list[dict[str, Any]], **options: Any) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **options
            )
        )

    def generate(
        self, prompt: str, limit: int, temperature: float, tally: Tally
    ) -> Generator[str, None, None]:
        """Pieces of text, each computed only when it is asked for."""
        with self._lock:
            tokens: list[int] = self._tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
            if len(tokens) >= self.context:
                raise errors.ContextOverflowError(
                    f"The prompt has {len(tokens):,} tokens, and this model reads at most {self.context:,}.",
                    "context_length_exceeded",
                )
            cache, done = self._recall(tokens)
        start = shown = len(tokens)
        tally.begin(tokens, done)
        try:
            for _ in range(min(limit, self.context - start)):
                while done < len(tokens):
                    block = tokens[done : done + _PROMPT_BLOCK]
                    token = self._next_token(block, cache, temperature)
                    done += len(block)
                tally.written += 1
                if token in self._ends:
                    return
                tokens.append(token)
                if not (piece := self._piece(tokens, shown)).endswith("\ufffd"):  # Else half a character.
                    shown = len(tokens)
                    yield piece
            tally.finish_reason = "length"
        finally:
            self._keep(tokens[:done], cache)

    def _next_token(self, block: list[int], cache: Any, temperature: float) -> int:
        torch = self._torch
        with self._lock, torch.inference_mode():
            ids = torch.tensor([block], device=self._model.device)
            options = {self._cache_argument: cache, "use_cache": True, "logits_to_keep": 1}
            scores = self._model(ids, **options).logits[0, -1]
            if not temperature:
                return int(scores.argmax())
            return int(torch.multinomial(torch.softmax(scores.float() / temperature, -1), 1))

    def _piece(self, tokens: list[int], shown: int) -> str:
        """Decoded after the tokens before it, as some tokenizers drop a space at the start."""
        decode = partial(self._tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        first = max(shown - 4, 0)
        return str(decode(tokens[first:])[len(decode(tokens[first:shown])) :])

    def _recall(self, tokens: list[int]) -> tuple[Any, int]:
        """A cache that holds the longest known beginning of `tokens`, and that beginning's length."""
        cache = self._library.DynamicCache(config=self._model.config)
        shared = [(_common(known, tokens[:-1]), layers) for known, layers in self._prefixes]
        length, layers = max(shared, key=lambda pair: pair[0], default=(0, []))
        for index, (keys, values) in enumerate(layers if length else ()):
            cache.update(keys[..., :length, :], values[..., :length, :], index)
        return cache, length

    def _keep(self, tokens: list[int], cache: Any) -> None:
        # Sliding windows and recurrent layers forget, so they cannot be cut back to a prefix.
        if not tokens or any(type(layer) is not self._library.DynamicLayer for layer in cache.layers):
            return
        kept = [(tokens, [(layer.keys, layer.values) for layer in cache.layers])]
        # What the new prefix nearly covers is not worth a place.
        kept += [entry for entry in self._prefixes if _common(entry[0], tokens) < 0.8 * len(entry[0])]
        while len(kept) > KEPT_PREFIXES or (kept[1:] and sum(len(known) for known, _ in kept) > KEPT_TOKENS):
            kept.pop()
        self._prefixes = kept  # No lock: the collector may close a generator while this thread holds it.


def _common(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def _has_bfloat16(torch: Any) -> bool:
    """oneDNN claims support on any AVX-512 processor, but on older ones it emulates, three times slower.

    PyTorch has no public way to ask.
    """
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        return bool(torch.cpu._is_avx512_bf16_supported())  # noqa: SLF001
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())  # noqa: SLF001


def _widen_products(torch: Any, model: Any) -> None:
    """Read prompts in float32, a slice of the weights at a time.

    A processor without bfloat16 instructions multiplies that type several times slower, and a float32 copy
    of the whole model would double its memory. For a few tokens, a matrix-vector product each is quickest.
    """
    layers = [module for module in model.modules() if type(module) is torch.nn.Linear]
    scratch = torch.empty(_WIDENED_ROWS * max((layer.in_features for layer in layers), default=0))

    def forward(layer: Any, inputs: Any) -> Any:
        vectors = inputs.reshape(-1, layer.in_features)
        if 0 < len(vectors) < _WIDENED_FROM_TOKENS:
            outputs = torch.stack([torch.mv(layer.weight, vector) for vector in vectors])
        else:
            wide = vectors.float()
            parts = [
                torch.nn.functional.linear(wide, scratch[: rows.numel()].view(rows.shape).copy_(rows))
                for rows in layer.weight.split(_WIDENED_ROWS)
            ]
            outputs = torch.cat(parts, -1)
        outputs = outputs.view(*inputs.shape[:-1], layer.out_features)
        return (outputs if layer.bias is None else outputs + layer.bias).to(inputs.dtype)

    for layer in layers:
        layer.forward = partial(forward, layer)
