"""The plug-in against ONNX Runtime's CPU provider. One head size keeps the kernels few."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import clattn
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

CPU, MEMORY = "CPUExecutionProvider", ("gpu", 0, 0x636C)
MICROSOFT = {"domain": "com.microsoft"}
HEADS, SIZE = 2, 32
WIDTH = HEADS * SIZE
node = helper.make_node


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def graph(nodes, feeds, constants, outputs=("y",), fixed=1, kind=TensorProto.FLOAT):
    """Only the last `fixed` axes of an input of floats have a size."""
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [None] * (array.ndim - fixed) + [*array.shape[-fixed:]]
            if array.dtype.kind == "f"
            else [None] * array.ndim,
        )
        for name, array in feeds.items()
    ]
    ends = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(nodes, "test", inputs, ends, weights)
    return helper.make_model(whole, opset_imports=opsets, ir_version=11).SerializeToString()


def plugged(model, alone=True, **given):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    providers = [(clattn.register_with_onnxruntime(), given)]
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)


def on_cpu(model):
    return onnxruntime.InferenceSession(model, providers=[CPU])


def assert_close(got, wanted):
    limit = 2e-5 * np.abs(wanted).max()
    np.testing.assert_allclose(got, wanted, 0, limit, equal_nan=False, strict=True)


def assert_agree(model, feeds, **options):
    got, wanted = plugged(model, **options).run(None, feeds), on_cpu(model).run(None, feeds)
    for pair in zip(got, wanted, strict=True):
        assert_close(*pair)


def encoder_feeds(rng, *lengths):
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    return {"x": floats(rng, *mask.shape, WIDTH), "mask": mask.astype(np.int32)}


def encoder(rng):
    nodes = [
        node("Attention", ["x", "qkv", "bias", "mask"], ["a"], num_heads=HEADS, **MICROSOFT),
        node("SkipLayerNormalization", ["a", "x", "g", "b", "c"], ["n"], **MICROSOFT),
        node("MatMul", ["n", "w"], ["m"]),
        node("BiasGelu", ["m", "b"], ["u"], **MICROSOFT),
        node("Add", ["u", "n"], ["y"]),
    ]
    constants = {name: floats(rng, WIDTH) for name in "gbc"} | {
        "qkv": floats(rng, WIDTH, 3 * WIDTH) / 8,
        "bias": floats(rng, 3 * WIDTH),
        "w": floats(rng, WIDTH, WIDTH) / 8,
    }
    return graph(nodes, encoder_feeds(rng, 1), constants)


def test_threads_share_a_session_at_any_length(rng):
    model = encoder(rng)
    session, oracle = plugged(model), on_cpu(model)
    batches = [encoder_feeds(rng, length, 1 + length // 3) for length in range(17, 65, 3)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feeds: session.run(None, feeds)[0], batches))
    for got, feeds in zip(results, batches, strict=True):
        assert_close(got, oracle.run(None, feeds)[0])


def test_masks_with_holes(rng):
    feeds = encoder_feeds(rng, 20, 20)
    feeds["mask"][0, :7] = feeds["mask"][1, 3::2] = 0
    assert_agree(encoder(rng), feeds)


@pytest.mark.parametrize("order", [["m", "late"], ["late", "m"]])
def test_a_residual_that_is_ready_after_its_product(rng, order):
    nodes = [
        node("MatMul", ["x", "w"], ["m"]),
        node("Gelu", ["x"], ["late"]),
        node("SkipSimplifiedLayerNormalization", [*order, "g"], ["y", "", "", "sum"], **MICROSOFT),
    ]
    feeds = {"x": floats(rng, 2, 20, WIDTH)}
    constants = {"w": floats(rng, WIDTH, WIDTH), "g": floats(rng, WIDTH)}
    assert_agree(graph(nodes, feeds, constants, ["y", "sum"]), feeds)


@pytest.mark.parametrize(("fixed", "shape"), [(3, [2, 20]), (2, [-1, 20]), (3, [20, 2])])
def test_a_product_between_reshapes(rng, fixed, shape):
    nodes = [
        node("Reshape", ["x", "flat"], ["rows"]),
        node("Gemm", ["rows", "w", "b"], ["m"]),
        node("Reshape", ["m", "shape"], ["r"]),
        node("Gelu", ["r"], ["y"]),
    ]
    feeds = {"x": floats(rng, 2, 20, WIDTH)}
    constants = {"w": floats(rng, WIDTH, SIZE), "b": floats(rng, SIZE)}
    constants |= {"flat": np.array([-1, WIDTH]), "shape": np.array([*shape, SIZE])}
    assert_agree(graph(nodes, feeds, constants, fixed=fixed), feeds)


def quantized(rng, name, x, bits=4, zero_points=False, block=32):
    """A product of WIDTH by WIDTH. Its scales fit float16, so that the codes stay packed."""
    blocks = WIDTH // block
    parts = {
        f"{name}.codes": rng.integers(0, 256, (WIDTH, blocks, block * bits // 8), np.uint8),
        f"{name}.scales": (floats(rng, WIDTH * blocks) / 2 ** (bits + 1)).astype("f2").astype("f4"),
    }
    if zero_points:
        parts[f"{name}.zeros"] = rng.integers(0, 256, WIDTH * -(-blocks * bits // 8), np.uint8)
    sizes = {"K": WIDTH, "N": WIDTH, "bits": bits, "block_size": block}
    return node("MatMulNBits", [x, *parts], [name], **sizes, **MICROSOFT), parts


@pytest.mark.parametrize(("bits", "zero_points", "block"), [(4, False, 64), (8, True, 16)])
def test_a_gated_block_of_quantised_matrices(rng, bits, zero_points, block):
    products = [
        quantized(rng, name, x, bits, zero_points, block)
        for name, x in [("gate", "x"), ("up", "x"), ("y", "gated")]
    ]
    nodes = [
        products[0][0],
        products[1][0],
        node("Sigmoid", ["gate"], ["s"]),
        node("Mul", ["gate", "s"], ["silu"]),
        node("Mul", ["silu", "up"], ["gated"]),
        products[2][0],
    ]
    feeds = {"x": floats(rng, 2, 9, WIDTH)}
    constants = {name: array for _, parts in products for name, array in parts.items()}
    assert_agree(graph(nodes, feeds, constants), feeds)


def decoder_feeds(rng, first, end):
    return {
        "q": floats(rng, 1, end - first, WIDTH),
        "k": floats(rng, 1, end - first, SIZE),
        "v": floats(rng, 1, end - first, SIZE),
        "last": np.array([end - 1], np.int32),
        "total": np.array(end, np.int32),
    }


@pytest.mark.parametrize("bound", [False, True])
def test_decoding_with_the_cache_bound_or_passed_along(rng, bound):
    inputs = ["q", "k", "v", "past_k", "past_v", "last", "total", "cos", "sin"]
    outputs = ["y", "present_k", "present_v"]
    sizes = {"num_heads": HEADS, "kv_num_heads": 1, "do_rotary": 1}
    angles = floats(rng, 32, SIZE // 2)
    past = {name: np.zeros((1, 1, 0, SIZE), np.float32) for name in inputs[3:5]}
    model = graph(
        [node("GroupQueryAttention", inputs, outputs, **sizes, **MICROSOFT)],
        decoder_feeds(rng, 0, 1) | past,
        {"cos": np.cos(angles), "sin": np.sin(angles)},
        outputs,
    )
    session, oracle = plugged(model), on_cpu(model)
    binding, room = session.io_binding(), np.zeros((1, 1, 32, SIZE), np.float32)
    caches = [onnxruntime.OrtValue.ortvalue_from_numpy(room, *MEMORY) for _ in past]
    binding.bind_output("y")
    for name, cache in zip("kv", caches, strict=True):
        binding.bind_ortvalue_input(f"past_{name}", cache)
        binding.bind_ortvalue_output(f"present_{name}", cache)
    for first, end in [(0, 19), (19, 20), (20, 21)]:
        feeds = decoder_feeds(rng, first, end)
        wanted = oracle.run(None, feeds | past)
        if bound:
            for name, array in feeds.items():
                binding.bind_cpu_input(name, array)
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            got = [binding.get_outputs()[0].numpy(), *(c.numpy()[:, :, :end] for c in caches)]
        else:
            got = session.run(None, feeds | past)
        for pair in zip(got, wanted, strict=True):
            assert_close(*pair)
        past = dict(zip(past, wanted[1:], strict=True))


def integers(*values):
    return np.array(values, np.int32)


def single_nodes():
    """Each has its inputs in order: a shape for random floats, an array, or None if absent."""
    x, long, narrow, row = (2, 20, WIDTH), (2, 23, WIDTH), (2, 20, SIZE), (WIDTH,)
    past, table = (2, HEADS, 5, SIZE), (40, SIZE // 2)
    heads = {"num_heads": HEADS}
    grouped = heads | {"kv_num_heads": 1}
    ids = np.arange(40, dtype=np.int32).reshape(2, 20)
    padded = (ids % 20 < [[20], [7]]).astype(np.int32)
    prompt = [None, None, integers(19, 19), np.array(20, np.int32)]
    step = [(2, 1, WIDTH), *[(2, 1, SIZE)] * 2, *[(2, 1, 9, SIZE)] * 2, integers(9, 4)]
    step += [np.array(10, np.int32), table, table]
    codes = np.arange(40 * WIDTH).astype(np.uint8).reshape(40, WIDTH)
    yield "MultiHeadAttention", [x, long, long, (3 * WIDTH,), integers(23, 4)], heads, 1
    yield "MultiHeadAttention", [x, x, x, None, padded, (1, HEADS, 20, 20)], heads, 1
    yield "MultiHeadAttention", [x, x, x, None, padded * (ids < 20)], heads, 1
    causal = heads | {"unidirectional": 1, "scale": 0.3}
    yield "MultiHeadAttention", [x, x, x, None, None, None, past, past], causal, 3
    yield "GroupQueryAttention", [(2, 20, 2 * WIDTH), None, None, *prompt], grouped, 3
    options = {"local_window_size": 6, "softcap": 2.0, "smooth_softmax": 1}
    yield "GroupQueryAttention", [x, narrow, narrow, *prompt], grouped | options, 3
    yield "GroupQueryAttention", step, grouped | {"do_rotary": 1, "rotary_interleaved": 1}, 1
    rotary, places = grouped | {"do_rotary": 1}, (ids % 7 + 2).astype(np.int64)
    yield "GroupQueryAttention", [x, narrow, narrow, *prompt, table, table, places], rotary, 3
    yield "GroupQueryAttention", [*step, np.array([[3], [30]])], rotary, 1
    shared = [(2, 1, WIDTH), *[(2, 0, SIZE)] * 2, *[(2, 1, 10, SIZE)] * 2, *step[5:]]
    yield "GroupQueryAttention", shared, rotary, 1
    yield "RotaryEmbedding", [x, ids.astype(np.int64), table, table], {}, 1
    yield "RotaryEmbedding", [x, np.array([3]), table, table], {"interleaved": 1}, 1
    yield "SkipSimplifiedLayerNormalization", [x, x, row, row], {"epsilon": 0.1}, 1
    yield "SkipLayerNormalization", [x, (1, 20, WIDTH), row], {}, 1
    tables = [(40, WIDTH), (25, WIDTH), (2, WIDTH)]
    yield "EmbedLayerNormalization", [ids, padded, *tables, row, row, padded], {}, 1
    yield "FastGelu", [x, row], {}, 1
    yield "QuickGelu", [x], {}, 1
    yield "GatherBlockQuantized", [codes, ids - 9, (40, 4), codes[:, :2]], {"block_size": 32}, 1
    yield "GatherBlockQuantized", [codes, ids, (40, 4)], {"block_size": 16, "bits": 8}, 1


@pytest.mark.parametrize(("kind", "inputs", "attributes", "checked"), list(single_nodes()))
def test_microsofts_operators(rng, kind, inputs, attributes, checked):
    arrays = {
        f"in{i}": floats(rng, *given) if isinstance(given, tuple) else given
        for i, given in enumerate(inputs)
        if given is not None
    }
    names = [f"in{i}" * (given is not None) for i, given in enumerate(inputs)]
    count = {"GroupQueryAttention": 3, "EmbedLayerNormalization": 2}.get(kind, checked)
    outputs = ["y", "second", "third"][:count]
    fed = "in1" if kind == "GatherBlockQuantized" else "in0"
    feeds = {fed: arrays.pop(fed)}
    nodes = [node(kind, names, outputs, **attributes, **MICROSOFT)]
    assert_agree(graph(nodes, feeds, arrays, outputs[:checked]), feeds)


def half_graphs():
    """Each passes 65504 in "big", which has some 300 * 300 times the size of x."""

    def chain(*lines):
        return [node(kind, inputs.split(), [out]) for out, kind, inputs in lines]

    gated = chain(("a", "MatMul", "x up"), ("b", "MatMul", "x up2"), ("big", "Mul", "a b"))
    stacked = chain(("a", "MatMul", "x up"), ("big", "MatMul", "a up"), ("v", "MatMul", "a up2"))
    normal = chain(("y", "RMSNormalization", "big g"))
    heads = {"q_num_heads": HEADS, "kv_num_heads": HEADS}
    yield gated + normal
    yield stacked + chain(("s", "Add", "big v"), ("y", "LayerNormalization", "s g"))
    yield stacked[:2] + chain(("s", "Add", "big x"), ("r", "Relu", "s"), ("y", "MatMul", "r down"))
    yield [*gated, node("SkipSimplifiedLayerNormalization", ["big", "x", "g"], ["y"], **MICROSOFT)]
    attention = node("Attention", ["x", "x", "big"], ["mixed"], **heads)
    yield [*gated, attention, *chain(("y", "MatMul", "mixed down"))]
    up = node("Cast", ["big"], ["wide"], to=TensorProto.FLOAT)
    yield [
        *gated,
        up,
        node("Relu", ["wide"], ["r"]),
        node("CastLike", ["r", "x"], ["s"]),
        *chain(("y", "MatMul", "s down")),
    ]


@pytest.mark.parametrize("outputs", [["y"], ["y", "big"]])
@pytest.mark.parametrize("nodes", list(half_graphs()))
def test_float16_does_not_overflow_between_nodes(rng, nodes, outputs):
    sizes = {"up": 40, "up2": 40, "down": 1e-3}
    arrays = {name: floats(rng, WIDTH, WIDTH) * size for name, size in sizes.items()}
    arrays |= {"g": floats(rng, WIDTH), "x": floats(rng, 2, 20, WIDTH)}
    results = []
    for start, dtype in (plugged, np.dtype("f2")), (on_cpu, np.dtype("f4")):
        constants = {name: array.astype("f2").astype(dtype) for name, array in arrays.items()}
        feeds, kind = {"x": constants.pop("x")}, helper.np_dtype_to_tensor_dtype(dtype)
        results.append(start(graph(nodes, feeds, constants, outputs, kind=kind)).run(None, feeds))
    got, wanted = results
    assert len(outputs) == 1 or np.abs(wanted[1]).max() > 65504
    assert np.abs(got[0] - wanted[0]).max() <= 1e-3 * np.abs(wanted[0]).max()


def test_a_cast_to_float16_and_back_rounds(rng):
    nodes = [
        node("Relu", ["x"], ["a"]),
        node("Cast", ["a"], ["half"], to=TensorProto.FLOAT16),
        node("Cast", ["half"], ["y"], to=TensorProto.FLOAT),
    ]
    feeds = {"x": np.abs(floats(rng, 20, WIDTH))}
    assert (plugged(graph(nodes, feeds, {})).run(None, feeds)[0] == feeds["x"].astype("f2")).all()


def test_an_empty_tensor_keeps_its_width(rng):
    nodes = [node("MatMul", ["x", "w"], ["m"]), node("Reshape", ["m", "shape"], ["y"])]
    feeds = {"x": floats(rng, 2, 0, WIDTH)}
    constants = {"w": floats(rng, WIDTH, WIDTH), "shape": np.array([0, 0, -1, SIZE])}
    assert plugged(graph(nodes, feeds, constants)).run(None, feeds)[0].shape == (2, 0, HEADS, SIZE)


def test_a_node_that_is_not_honoured_stays_on_the_cpu_and_the_log_says_why(rng, capfd):
    nodes = [
        node("Gemm", ["x", "w"], ["a"]),
        node("Gemm", ["a", "w"], ["b"], "halved", alpha=0.5),
        node("Gemm", ["b", "w"], ["y"], transB=1),
    ]
    feeds = {"x": floats(rng, 20, WIDTH)}
    assert_agree(graph(nodes, feeds, {"w": floats(rng, WIDTH, WIDTH)}), feeds, alone=False)
    log = capfd.readouterr().err
    assert log.count("left to another provider") == log.count('Gemm "halved": alpha is 0.5') > 0


def test_what_the_cpu_provider_hands_over_is_read_anew_in_each_run(rng):
    kinds = ["Conv", "Gelu", "Conv", "Gelu", "Neg"]
    names = ["x", "a", "b", "c", "d", "y"]
    nodes = [
        node(kind, [names[i], *["w"] * (kind == "Conv")], [names[i + 1]])
        for i, kind in enumerate(kinds)
    ]
    batches = [{"x": floats(rng, 1, 4, WIDTH)} for _ in range(3)]
    model = graph(nodes, batches[0], {"w": floats(rng, 4, 4, 1)})
    session, oracle = plugged(model, alone=False), on_cpu(model)
    for feeds in batches:
        assert_close(session.run(None, feeds)[0], oracle.run(None, feeds)[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [({"maths": "fast"}, '"maths"'), ({"math": "quick"}, '"quick"'), ({"device": "none"}, "none")],
)
def test_bad_options_are_refused_by_name(rng, options, words):
    with pytest.raises(Exception, match=words):
        plugged(encoder(rng), **options)


def test_bad_input_names_the_node_and_leaves_the_session_usable(rng):
    model, feeds = encoder(rng), encoder_feeds(rng, 20, 9)
    session = plugged(model)
    with pytest.raises(Exception, match=r"Attention .*the mask is \[2, 5\]"):
        session.run(None, feeds | {"mask": feeds["mask"][:, :5]})
    assert_close(session.run(None, feeds)[0], on_cpu(model).run(None, feeds)[0])


def look_up_and_project():
    """The table, the matrix and each item's logits take a little more than 256 MiB."""
    rng, rows = np.random.default_rng(0), 1_050_000
    table = floats(rng, rows, WIDTH)
    ids = np.linspace(0, rows - 1, 2 * 66).astype(np.int64).reshape(2, 66)
    nodes = [node("Gather", ["table", "ids"], ["x"]), node("MatMul", ["x", "w"], ["y"])]
    session = plugged(graph(nodes, {"ids": ids}, {"table": table, "w": table[::-1].T}))
    got, columns = session.run(None, {"ids": ids})[0], np.r_[0:rows:97, rows - 1]
    assert_close(got[..., columns], table[ids] @ table[::-1][columns].T)


def test_past_the_largest_buffer():
    """With 1 GiB of memory, PoCL's largest buffer is 256 MiB."""
    program = f"import runpy; runpy.run_path({__file__!r})['look_up_and_project']()"
    environment = os.environ | {"POCL_MEMORY_LIMIT": "1"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


FORK = """
import clattn, numpy, onnxruntime, os, signal, sys

def start():
    providers = [clattn.register_with_onnxruntime()]
    return onnxruntime.InferenceSession(sys.argv[1], providers=providers, enable_fallback=False)

session, x = start(), numpy.ones((20, 64), "f")
kept = onnxruntime.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0x636C)
wanted = session.run(None, {"x": x})[0]
if os.fork() == 0:
    signal.alarm(60)
    for call in lambda: session.run(None, {"x": x}), kept.numpy, start:
        try:
            call()
        except Exception as error:
            print("refused" if "fork" in str(error) else error, flush=True)
    del session, kept
    print("released", flush=True)
    os._exit(0)
assert os.wait()[1] == 0 and (session.run(None, {"x": x})[0] == wanted).all()
"""


def test_a_forked_child_gets_errors(rng, tmp_path):
    nodes, feeds = [node("MatMul", ["x", "w"], ["y"])], {"x": floats(rng, 20, WIDTH)}
    (tmp_path / "model.onnx").write_bytes(graph(nodes, feeds, {"w": floats(rng, WIDTH, WIDTH)}))
    words = [sys.executable, "-c", FORK, tmp_path / "model.onnx"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "refused\n" * 3 + "released\n"), done.stderr


def test_nothing_is_offered_without_a_device():
    program = "import clattn; clattn.register_with_onnxruntime()"
    environment = os.environ | {"CLATTN_OPENCL_LIBRARY": "absent", "CLATTN_FALLBACK_DRIVER": ""}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert "there is no OpenCL device" in done.stderr
