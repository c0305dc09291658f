import os
import subprocess
import sys

import clattn
import gguf
import numpy as np
import pytest

rng = np.random.default_rng(0)


def close(got, expected):
    assert got.shape == expected.shape
    assert np.all(np.abs(got - expected) < 2e-5)


def attention(q, k, v, added=0.0):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + added
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("lead", [(), (3,), (2, 3), (2, 2, 3)])
def test_any_number_of_leading_axes(lead):
    q, k, v = rng.normal(size=(3, *lead, 9, 20))
    mask = rng.random((*lead[:1], *[1] * len(lead[1:]), 9, 9)) < 0.8
    mask[..., 0] = True
    got = clattn.scaled_dot_product_attention(q, k, v, mask)
    assert got.dtype == np.float64
    close(got, attention(q, k, v, np.where(mask, 0, -np.inf)))


def test_reversed_and_broadcast_views():
    q = rng.normal(size=(2, 3, 9, 20)).astype(np.float32)[:, :, ::-1]
    k, v = np.asfortranarray(q[:1, :1]), np.broadcast_to(np.float32(2), (9, 20))
    close(clattn.scaled_dot_product_attention(q, k, v), attention(q, k, v))
    close(clattn.scaled_dot_product_attention(q, k, q[0, 0]), attention(q, k, q[0, 0]))


def test_a_seed_fixes_dropout():
    q = rng.normal(size=(9, 20))
    a, b, c = (
        clattn.scaled_dot_product_attention(q, q, q, dropout_p=0.5, seed=s) for s in (1, 1, 2)
    )
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


def test_bad_input_names_the_cause():
    q = np.zeros((4, 9, 20))
    with pytest.raises(ValueError, match="enable_gqa"):
        clattn.scaled_dot_product_attention(q, q[:2], q[:2])
    with pytest.raises(ValueError, match=r"\[1, 4, 9, 11\]"):
        clattn.scaled_dot_product_attention(q, q[..., :11], q)
    with pytest.raises(TypeError, match="attn_mask has dtype int64"):
        clattn.scaled_dot_product_attention(q, q, q, np.ones((9, 9), np.int64))


def test_values_that_the_library_would_misread_are_refused():
    x = np.zeros((1, 2, 40))
    with pytest.raises(ValueError, match="offset is 18446744073709551617"):
        clattn.PositionalEncoding()(x, offset=2**64 + 1)
    with pytest.raises(ValueError, match="base is 0"):
        clattn.PositionalEncoding(base=0)(x)
    with pytest.raises(TypeError, match="valid_lens has dtype bool"):
        clattn.MultiHeadAttention(40, 2)(x, valid_lens=[[True, False]])


def test_the_layer():
    layer = clattn.MultiHeadAttention(40, 2, bias=False)
    state, x = layer.state_dict(), rng.normal(size=(2, 5, 40))
    q, k, v = (x @ state["in_proj_weight"].T).reshape(2, 5, 3, 2, 20).transpose(2, 0, 3, 1, 4)
    hidden = np.where(np.arange(5) < np.array([3, 5])[:, None, None, None], 0, -np.inf)
    expected = (
        attention(q, k, v, hidden).swapaxes(1, 2).reshape(x.shape) @ state["out_proj.weight"].T
    )
    close(layer(x, valid_lens=[3, 5]), expected)
    rounded = clattn.MultiHeadAttention(40, 2, bias=False, weight_dtype="q8_0")
    rounded.load_state_dict(state)
    assert 1e-4 < np.abs(rounded(x, valid_lens=[3, 5]) - expected).max() < 0.1
    with pytest.raises(ValueError, match="bias_k"):
        layer.load_state_dict({**state, "bias_k": np.zeros(40)})


def test_a_linear_layer_rounds_as_gguf_does():
    weight, bias, x = (rng.normal(size=s) / 8 for s in ((24, 64), 24, (2, 1, 1, 1, 3, 64)))
    close(clattn.Linear(weight, bias)(x), x @ weight.T + bias)
    kind = gguf.GGMLQuantizationType.Q8_0
    rounded = gguf.dequantize(gguf.quantize(weight.astype(np.float32), kind), kind)
    close(clattn.Linear(weight, weight_dtype="q8_0")(x), x @ rounded.T)


@pytest.mark.parametrize("name", clattn._precision.BLOCKS)
def test_the_size_of_each_block(name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    assert clattn._precision.BLOCKS[name][1:] == gguf.GGML_QUANT_SIZES[kind]


def stored_blocks(name, rows, columns):
    """Random blocks of a modest size, and what they stand for."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (rows, columns // elements, size), np.uint8)
    scales = {"q2_k": 80, "q3_k": 108, "q6_k": 208}.get(name, 0)
    halves = np.float16(
        [1e-4, 5e-4] if name in ("q4_1", "q5_1", "q2_k", "q4_k", "q5_k") else [1e-4]
    )
    if name == "mxfp4":
        blocks[..., 0] = rng.integers(118, 123, blocks.shape[:2])
    else:
        blocks[..., scales : scales + halves.nbytes] = halves.view(np.uint8)
    if name == "q1_0":  # The gguf package cannot decode this one.
        values = np.unpackbits(blocks[..., 2:], -1, bitorder="little") * 2.0 - 1
        return blocks.reshape(rows, -1), values.reshape(rows, -1) * halves[0]
    return blocks.reshape(rows, -1), gguf.dequantize(blocks.reshape(rows, -1), kind)


@pytest.mark.parametrize("name", clattn._precision.BLOCKS)
def test_stored_blocks_mean_what_they_do_in_gguf(name):
    blocks, values = stored_blocks(name, 24, 512)
    x = rng.normal(size=512)
    size = np.abs(values @ x).max()
    close(clattn.Linear(blocks, weight_dtype=name)(x[None])[0] / size, values @ x / size)


def test_a_linear_layer_takes_stored_blocks():
    (blocks, values), x = stored_blocks("q4_k", 24, 512), rng.normal(size=(3, 512))
    layer = clattn.Linear(blocks[::-1], weight_dtype="Q4_K")
    close(layer(x), x @ values[::-1].T)
    with pytest.raises(ValueError, match="512"):
        layer(x[:, :256])
    with pytest.raises(ValueError, match="288 bytes, and a block of q6_k takes 210"):
        clattn.Linear(blocks, weight_dtype="q6_k")
    with pytest.raises(ValueError, match="weight_dtype is 'f32'"):
        clattn.Linear(blocks)


def test_the_encoding():
    angle = np.arange(10**6, 10**6 + 4)[:, None] / 1e4 ** (np.arange(7) // 2 * 2 / 7)
    expected = 1 + np.where(np.arange(7) % 2, np.cos(angle), np.sin(angle))
    close(clattn.PositionalEncoding(0.5)(np.ones((4, 7)), offset=10**6), expected)


def test_it_imports_without_a_driver_and_says_what_to_install():
    code = "import sys, clattn; assert 'torch' not in sys.modules; clattn.device_name()"
    environment = os.environ | {"CLATTN_OPENCL_LIBRARY": "absent", "CLATTN_FALLBACK_DRIVER": ""}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert "pocl-opencl-icd" in done.stderr
    assert clattn.device_name()


def test_the_extra_cpu_serves_where_there_is_no_driver():
    code = "import clattn; print(clattn.device_name())"
    environment = os.environ | {"CLATTN_OPENCL_LIBRARY": "absent", "CLATTN_DEVICE": "Intel"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip()
