"""llama.cpp on a GGUF file, for the benchmarks that time it."""

import ctypes
import os
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

PROMPT, NEW = 512, 32

_silence = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(_silence, None)


class Llama:
    """It runs on its own CPU code with a thread for each core, or on a device of ggml's."""

    def __init__(self, path: Path, device: int | None = None, prompt: int = PROMPT) -> None:
        loading, devices = llama_cpp.llama_model_default_params(), (ctypes.c_void_p * 2)(device)
        loading.devices = ctypes.addressof(devices)
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), loading)
        if not self.model:
            raise SystemExit(f"llama.cpp cannot load {path}")
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = prompt + PROMPT
        options.n_threads = options.n_threads_batch = len(os.sched_getaffinity(0))
        self.context = llama_cpp.llama_init_from_model(self.model, options)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(self.model)
        )
        self.prompt: list[int] = (
            np.random.default_rng(0).integers(self.vocabulary, size=prompt).tolist()
        )

    def close(self) -> None:
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def feed(self, fed: list[int]) -> Any:
        """Returns the logits after the last token, which last until the next call."""
        tokens = (llama_cpp.llama_token * len(fed))(*fed)
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(tokens, len(fed))):
            raise RuntimeError("llama.cpp could not decode")
        logits = llama_cpp.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,))

    def times_ms(self) -> tuple[float, float]:
        """The times to the first token, and from there to the last."""
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
        marks, fed = [time.perf_counter()], self.prompt
        for _ in range(1 + NEW):
            fed = [int(self.feed(fed).argmax())]
            marks.append(time.perf_counter())
        time.sleep(0.1)  # its threads spin for a while, and would slow the next in turn
        return 1e3 * (marks[1] - marks[0]), 1e3 * (marks[-1] - marks[1])
