#!/usr/bin/env python3
"""Compares attn_implementation="clattn" with "eager" on every text model type of transformers.

    scripts/sweep_transformers.py [--seed N] [--length N] [MODEL_TYPE ...]

Each type is built small, with random weights, in a process of its own. Prints a line a type and
then the counts. Fails if a model is wrong, crashes, or avoids clattn in silence.
"""

import argparse
import collections
import contextlib
import copy
import inspect
import multiprocessing
import resource
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import clattn
import torch
import transformers
from transformers.models.auto import modeling_auto as auto

TOLERANCE = 1e-4  # of the largest expected value, or of 1
SECONDS, BYTES, PARAMETERS = 60, 6 << 30, 20_000_000  # the most for one type
FAULTS = ("wrong", "wrong weights", "crashed", "silent")

# A type takes its class from the first of these that has it.
CLASSES = (
    auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    auto.MODEL_MAPPING_NAMES,
)

# Settings by their many names. Head sizes are few, because each compiles kernels.
SIZES = {
    128: "vocab_size vocab_size_per_layer_input entity_vocab_size src_vocab_size tgt_vocab_size "
    "decoder_vocab_size",
    32: "hidden_size d_model n_embd dim emb_dim embed_dim embedding_size embedding_dim "
    "word_embed_proj_dim intermediate_size d_ff d_inner ffn_dim encoder_ffn_dim decoder_ffn_dim "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size hidden_dim "
    "ffn_hidden_size expert_ffn_hidden_size intermediate_size_mlp dense_intermediate_size dff "
    "moe_shared_expert_intermediate_size pooler_hidden_size cross_attention_hidden_size "
    "mamba_d_ssm lru_width out_hidden_size",
    16: "q_lora_rank kv_lora_rank o_lora_rank index_head_dim indexer_head_dim mamba_chunk_size "
    "chunk_size",
    8: "head_dim d_kv d_head kv_channels qk_rope_head_dim qk_nope_head_dim v_head_dim rotary_dim "
    "global_head_dim swa_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim "
    "mamba_d_state ssm_state_size hidden_size_per_layer_input",
    6: "sliding_window attention_chunk_size local_attention",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads attention_heads "
    "decoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads num_experts "
    "num_local_experts n_routed_experts moe_num_experts index_topk index_n_heads mamba_n_heads "
    "linear_num_key_heads linear_num_value_heads linear_num_heads mamba_num_heads n_groups "
    "swa_num_attention_heads indexer_n_heads indexer_budget",
    2: "num_experts_per_tok moe_topk moe_k top_k_experts o_groups index_block_size "
    "index_topk_blocks index_kpool num_experts_per_token indexer_compress_ratio eos_token_id",
    1: "n_group topk_group first_k_dense_replace bos_token_id decoder_start_token_id "
    "indexer_kv_heads",
    0: "pad_token_id num_kv_shared_layers",
}
LAYERS = (
    "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers depth "
    "num_encoder_layers num_decoder_layers"
)
KV_HEADS = "num_key_value_heads swa_num_key_value_heads"
# Rotary embeddings with several axes fix the head size.
WIDE = {"hidden_size": 256, "num_attention_heads": 2, "head_dim": 128, "num_key_value_heads": 1}
# What some types need besides, or to have their unusual kind of attention at all.
EXTRAS: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [1, 3]},
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "dots1": {"n_shared_experts": 1},
    "glm4v_text": {"partial_rotary_factor": 0.5},
    "glm5_next_text": {"qk_rope_head_dim": 0},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "lilt": {"hidden_size": 48, "channel_shrink_ratio": 2},
    "mamba2": {"num_heads": 8},
    "minimax_m3_vl_text": {"layer_types": ["full_attention", "minimax_m3_sparse"] * 2},
    "mistral4": {"head_dim": 16},
    "reformer": {"axial_pos_embds_dim": [16, 16], "attention_head_size": 8},
    "xmod": {"default_language": "en_XX"},
    "zaya": {"num_experts_per_tok": 1},
}


def recipes() -> Iterator[dict[str, int]]:
    """Grouped heads and four layers first. Some need equal or wide heads, or all layers."""
    sizes = {name: size for size, names in SIZES.items() for name in names.split()}
    for layers in (dict.fromkeys(LAYERS.split(), 4), {}):
        for kv_heads in (2, 4):
            yield sizes | layers | dict.fromkeys(KV_HEADS.split(), kv_heads)
        yield sizes | layers | WIDE


def shrunk(config: Any, recipe: dict[str, int]) -> dict[str, Any]:
    """Arguments for a small config of this one's class."""
    present = config.to_dict()
    settings: dict[str, Any] = {
        name: size
        for name, size in recipe.items()
        if name in present and isinstance(present[name], int | None)
    }
    for name in config.sub_configs:
        if (part := getattr(config, name, None)) is not None:
            settings[name] = type(part)(**shrunk(part, recipe))
    return settings | EXTRAS.get(config.model_type, {})


def build(kind: Any, config: Any, implementation: str) -> Any:
    model = kind._from_config(copy.deepcopy(config), attn_implementation=implementation)
    return model.float().eval()


def forward(model: Any, ids: Any, mask: Any, weights: bool = False) -> list[Any]:
    """The first output at the real tokens, or all attention weights."""
    inputs = {"input_ids": ids, "attention_mask": mask}
    if hasattr(model, "get_text_features") and hasattr(model, "text_model"):
        model = model.text_model  # the whole would need an image too
    if model.config.is_encoder_decoder:
        inputs |= {"decoder_input_ids": ids, "decoder_attention_mask": mask}
    if weights:
        outputs = model(**inputs, output_attentions=True)
        return [w for name in outputs if name.endswith("attentions") for w in outputs[name]]
    out = model(**inputs)[0]
    return [out[mask.bool()] if mask is not None and out.shape[:2] == mask.shape else out]


def decode(model: Any, ids: Any, mask: Any) -> list[Any]:
    """The logits of three greedy steps through the model's cache."""
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "do_sample": False, "use_cache": True}
    outputs = model.generate(
        ids, attention_mask=mask, output_logits=True, return_dict_in_generate=True, **options
    )
    return list(outputs.logits)


def cases(seed: int, length: int) -> dict[str, Callable[[Any], list[Any]]]:
    ids = torch.randint(3, 100, (2, length), generator=torch.Generator().manual_seed(seed))
    right = (torch.arange(length) < torch.tensor([[length], [length // 2 + 1]])).long()
    return {
        "no mask": partial(forward, ids=ids, mask=None),
        "right padding": partial(forward, ids=ids, mask=right),
        "left padding": partial(forward, ids=ids, mask=right.flip(1)),
        "decoding": partial(decode, ids=ids, mask=torch.ones_like(right)),
        "padded decoding": partial(decode, ids=ids, mask=right.flip(1)),
        "weights": partial(forward, ids=ids, mask=right, weights=True),
    }


def run(case: Callable[[Any], list[Any]], model: Any) -> list[Any]:
    torch.manual_seed(0)  # some models draw random numbers even in inference
    return case(model)


def small_eager(kind: Any, recipe: dict[str, int]) -> tuple[Any, Any]:
    config = kind.config_class(**shrunk(kind.config_class(), recipe))
    with torch.device("meta"):
        if build(kind, config, "eager").num_parameters() > PARAMETERS:
            raise MemoryError("too many parameters")
    model = build(kind, config, "eager")
    for weight in model.parameters():
        # The usual initial weights are so small that attention is nearly uniform.
        weight.normal_(0, 0.2) if weight.ndim > 1 else weight.add_(torch.randn_like(weight) / 10)
    return config, model


def agrees(got: list[Any], want: list[Any]) -> bool:
    return len(got) == len(want) and all(
        a is not None
        and a.shape == b.shape
        and bool(((a - b).abs() <= TOLERANCE * max(1.0, b.abs().max())).all())
        for a, b in zip(got, want, strict=True)
    )


def compare(kind: Any, config: Any, eager: Any, todo: dict[str, Any]) -> tuple[str, str]:
    """The verdict on a model, over those cases in which eager attention gives finite numbers."""
    expected = {}
    for name, case in todo.items():
        with contextlib.suppress(Exception):
            want = run(case, eager)
            if want and all(tensor.isfinite().all() for tensor in want):
                expected[name] = want
    if not expected:
        return "not built", "eager attention gives no finite result"

    attention, calls = transformers.AttentionInterface()["clattn"], []

    def counted(*arguments: Any, **options: Any) -> Any:
        calls.append(1)
        return attention(*arguments, **options)

    transformers.AttentionInterface.register("clattn", counted)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            model = build(kind, config, "clattn")
            model.load_state_dict(eager.state_dict())
            wrong = [n for n, want in expected.items() if not agrees(run(todo[n], model), want)]
        except (NotImplementedError, ValueError) as error:
            return "refused", str(error)
        except Exception as error:
            return "crashed", repr(error)
    if wrong == ["weights"]:
        return "wrong weights", ""
    if wrong:
        return "wrong", ", ".join(wrong) + ("" if calls else " (without clattn)")
    if calls:
        return "right", ", ".join(expected)
    warned = any("clattn" in str(warning.message) for warning in said)
    return "warned" if warned else "silent", ", ".join(expected)


def judge(class_name: str, options: argparse.Namespace, pipe: Connection) -> None:
    """Sends verdicts. The last one counts, so that a process that dies has left one."""
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    signal.alarm(SECONDS)
    todo = cases(options.seed, options.length)
    pipe.send(("not built", "out of time or memory"))
    for recipe in recipes():
        try:
            kind = getattr(transformers, class_name)
            if "input_ids" not in inspect.signature(kind.forward).parameters:
                pipe.send(("not text", ""))
                return
            torch.manual_seed(options.seed)
            config, eager = small_eager(kind, recipe)
            run(todo["right padding"], eager)
        except Exception as error:
            pipe.send(("not built", repr(error)))
        else:
            pipe.send(("crashed", "the process died, or ran out of time"))
            pipe.send(compare(kind, config, eager, todo))
            return


def judge_apart(model_type: str, options: argparse.Namespace) -> tuple[str, str]:
    names = next(table[model_type] for table in CLASSES if model_type in table)
    # This process never opens the device, so it may fork, and children skip the slow imports.
    processes = multiprocessing.get_context("fork")
    reader, writer = processes.Pipe(duplex=False)
    class_name = names if isinstance(names, str) else names[0]
    child = processes.Process(target=judge, args=(class_name, options, writer))
    child.start()
    writer.close()
    verdict = ("crashed", "the process did not start")
    with contextlib.suppress(EOFError):
        while True:
            verdict = reader.recv()
    child.join()
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("types", nargs="*", metavar="MODEL_TYPE", help="default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--length", type=int, default=12, help="tokens in a sequence")
    options = parser.parse_args()
    known = sorted({name for table in CLASSES for name in table})
    if unknown := set(options.types) - set(known):
        parser.error(f"transformers has no model type {', '.join(sorted(unknown))}")

    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    clattn.register_with_transformers()
    counts: collections.Counter[str] = collections.Counter()
    for model_type in options.types or known:
        verdict, detail = judge_apart(model_type, options)
        counts[verdict] += 1
        print(f"{model_type:32} {verdict:14} {' '.join(detail.split())[:200]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(any(counts[fault] for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
