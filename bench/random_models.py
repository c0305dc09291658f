#!/usr/bin/env python3
"""Writes models of random weights for compare_llama.py and compare_models.py.

experts.gguf is a qwen3moe and hybrid.gguf a qwen35, with a few blocks as wide as those of published
models. 1B-Q4_K_M.gguf and 1B-Q4_0.gguf have the shape of Llama 3.2 1B. As in Q4_K_M, the output
matrix and every other block's last matrix are Q6_K, and the rest are Q4_K. It needs the package
gguf.
"""

import argparse
import math
from pathlib import Path

import gguf
import numpy as np

WIDTH, VOCABULARY = 2048, 32768


class Model:
    def __init__(
        self, path: Path, architecture: str, settings: dict[str, int], plain: bool = False
    ) -> None:
        self.plain = plain  # its blocks' matrices are all Q4_0
        self.random = np.random.default_rng(0)
        self.file = gguf.GGUFWriter(path, architecture)
        self.file.add_tokenizer_model("no_vocab")
        self.file.add_layer_norm_rms_eps(1e-6)
        common = {"vocab_size": VOCABULARY, "embedding_length": WIDTH, "context_length": 4096}
        for key, value in (common | settings).items():
            self.file.add_uint32(f"{architecture}.{key}", value)
        for name in ("token_embd", "output"):
            self.matrix(name, (common | settings)["vocab_size"], WIDTH, fine=name == "output")
        self.ones("output_norm", WIDTH)

    def ones(self, name: str, size: int) -> None:
        self.file.add_tensor(f"{name}.weight", np.ones(size, np.float32))

    def floats(self, name: str, *shape: int, mean: float = 0) -> None:
        values = self.random.normal(mean, shape[-1] ** -0.5, shape)
        self.file.add_tensor(name, values.astype(np.float32))

    def matrix(self, name: str, *shape: int, fine: bool = False) -> None:
        """Random codes, under scales that keep a row's product near the size of its input."""
        kind = gguf.GGMLQuantizationType.Q6_K if fine else gguf.GGMLQuantizationType.Q4_K
        if self.plain and name != "output":
            kind, fine = gguf.GGMLQuantizationType.Q4_0, False
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = self.random.integers(0, 256, (math.prod(shape) // elements, size), np.uint8)
        step = shape[-1] ** -0.5 / 32 / (18.5 if fine else 4.6)
        halves = np.array([step, 7.5 * step], np.float16).view(np.uint8)
        if fine:
            blocks[:, 192:] = [32] * 16 + list(halves[:2])
        elif self.plain:
            blocks[:, :2] = np.array([32 * step], np.float16).view(np.uint8)
        else:
            blocks[:, :16] = list(halves) + [160] * 8 + [0] * 4  # every factor is 32
        self.file.add_tensor(f"{name}.weight", blocks.reshape(*shape[:-1], -1), raw_dtype=kind)

    def attention(self, block: str, queries: int, heads: int, kv_heads: int, size: int) -> None:
        self.matrix(f"{block}.attn_q", queries * size, WIDTH)
        self.matrix(f"{block}.attn_output", WIDTH, heads * size)
        for part in ("k", "v"):
            self.matrix(f"{block}.attn_{part}", kv_heads * size, WIDTH)
        for part in ("q", "k"):
            self.ones(f"{block}.attn_{part}_norm", size)

    def save(self) -> None:
        self.file.write_header_to_file()
        self.file.write_kv_data_to_file()
        self.file.write_tensors_to_file()
        self.file.close()


def head_settings(heads: int, kv_heads: int, size: int) -> dict[str, int]:
    names = ("head_count", "head_count_kv", "key_length", "value_length")
    values = (heads, kv_heads, size, size)
    return {f"attention.{name}": value for name, value in zip(names, values, strict=True)}


def write_experts(path: Path, blocks: int = 4, experts: int = 32, hidden: int = 768) -> None:
    settings = {"block_count": blocks, "expert_count": experts, "expert_used_count": 8}
    settings |= {"feed_forward_length": hidden, "expert_feed_forward_length": hidden}
    model = Model(path, "qwen3moe", settings | head_settings(32, 4, 128))
    for index in range(blocks):
        block = f"blk.{index}"
        model.attention(block, 32, 32, 4, 128)
        model.ones(f"{block}.attn_norm", WIDTH)
        model.ones(f"{block}.ffn_norm", WIDTH)
        model.floats(f"{block}.ffn_gate_inp.weight", experts, WIDTH)
        model.matrix(f"{block}.ffn_gate_exps", experts, hidden, WIDTH)
        model.matrix(f"{block}.ffn_up_exps", experts, hidden, WIDTH)
        model.matrix(f"{block}.ffn_down_exps", experts, WIDTH, hidden, fine=index % 2 == 0)
    model.save()


def write_hybrid(path: Path, blocks: int = 8, hidden: int = 6144) -> None:
    heads, size = 16, 128
    inner = heads * size
    settings = {"block_count": blocks, "feed_forward_length": hidden, "rope.dimension_count": 64}
    settings |= {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": size}
    settings |= {"ssm.time_step_rank": heads, "ssm.group_count": heads}
    model = Model(path, "qwen35", settings | head_settings(8, 2, 256))
    model.file.add_array("qwen35.rope.dimension_sections", [11, 11, 10, 0])
    for index in range(blocks):
        block = f"blk.{index}"
        model.ones(f"{block}.attn_norm", WIDTH)
        model.ones(f"{block}.post_attention_norm", WIDTH)
        model.matrix(f"{block}.ffn_gate", hidden, WIDTH)
        model.matrix(f"{block}.ffn_up", hidden, WIDTH)
        model.matrix(f"{block}.ffn_down", WIDTH, hidden, fine=index % 2 == 0)
        if index % 4 == 3:
            model.attention(block, 16, 8, 2, 256)  # each query has a gate beside it
            continue
        outputs = {"attn_qkv": 3 * inner, "attn_gate": inner, "ssm_alpha": heads, "ssm_beta": heads}
        for name, count in outputs.items():
            model.matrix(f"{block}.{name}", count, WIDTH)
        model.matrix(f"{block}.ssm_out", WIDTH, inner)
        model.ones(f"{block}.ssm_norm", size)
        model.floats(f"{block}.ssm_conv1d.weight", 3 * inner, 4)
        model.floats(f"{block}.ssm_dt.bias", heads)
        model.floats(f"{block}.ssm_a", heads, mean=-1)
    model.save()


def write_dense(path: Path, plain: bool, blocks: int = 16, hidden: int = 8192) -> None:
    settings = {"block_count": blocks, "feed_forward_length": hidden, "vocab_size": 128256}
    model = Model(
        path, "llama", settings | {"context_length": 8192} | head_settings(32, 8, 64), plain
    )
    for index in range(blocks):
        block = f"blk.{index}"
        model.ones(f"{block}.attn_norm", WIDTH)
        model.ones(f"{block}.ffn_norm", WIDTH)
        outputs = {
            "attn_q": WIDTH,
            "attn_k": 512,
            "attn_output": WIDTH,
            "ffn_gate": hidden,
            "ffn_up": hidden,
        }
        for name, count in outputs.items():
            model.matrix(f"{block}.{name}", count, WIDTH)
        model.matrix(f"{block}.attn_v", 512, WIDTH, fine=index % 2 == 0)
        model.matrix(f"{block}.ffn_down", WIDTH, hidden, fine=index % 2 == 0)
    model.save()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_experts(folder / "experts.gguf")
    write_hybrid(folder / "hybrid.gguf")
    write_dense(folder / "1B-Q4_K_M.gguf", plain=False)
    write_dense(folder / "1B-Q4_0.gguf", plain=True)
