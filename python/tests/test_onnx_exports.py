"""The plug-in on graphs as exporters write them: in small operators, with shape arithmetic."""

import math

import clattn
import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper
from test_onnxruntime import assert_agree, floats, graph, node, on_cpu, plugged

HEAVY = {"MatMul", "MatMulInteger", "Softmax", "Erf", "ReduceMean", "Conv"}
rng = np.random.default_rng(0)


def number(value):
    return np.array(value, np.float32)


def chain(*lines):
    """Each line is an operator, its inputs, its output, and perhaps its attributes."""
    return [node(kind, ins.split(), [out], **dict(*rest)) for kind, ins, out, *rest in lines]


def assert_runs_alone(nodes, feeds, **constants):
    constants = {name: np.asarray(array) for name, array in constants.items()}
    assert_agree(graph(nodes, feeds, constants), feeds)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("axis", [-1, 1])
def test_a_norm_is_fused_or_runs_in_its_parts(centred, axis):
    rows = "d" if centred else "x"
    nodes = chain(("ReduceMean", "x axis", "m"), ("Sub", "x m", "d")) if centred else []
    nodes += chain(
        ("Pow", f"{rows} two", "p"),
        ("ReduceMean", "p axis", "v"),
        ("Add", "v epsilon", "e"),
        ("Sqrt", "e", "s"),
        ("Div", f"{rows} s", "n"),
        ("Add", "n shift", "a"),  # the vector that is added first must not be taken for the bias
        ("Mul", "a gain", "y"),
    )
    vectors = {"gain": floats(rng, 24), "shift": floats(rng, 24)}
    feeds = {"x": 1 + floats(rng, 2, 5, 24)}
    assert_runs_alone(nodes, feeds, axis=[axis], two=number(2), epsilon=number(0.1), **vectors)


def test_a_norm_of_one_column_is_broadcast_by_its_gain():
    nodes = chain(
        ("Mul", "x x", "p"),
        ("ReduceMean", "p axis", "v"),
        ("Add", "v epsilon", "e"),
        ("Sqrt", "e", "s"),
        ("Div", "x s", "n"),
        ("Mul", "n gain", "y"),
    )
    feeds = {"x": floats(rng, 5, 1)}
    assert_runs_alone(nodes, feeds, axis=[-1], epsilon=number(0.1), gain=floats(rng, 24))


@pytest.mark.parametrize("outputs", [["y", "a"], ["y", "a", "b"], ["y", "p"], ["y", "c", "a"]])
def test_values_that_share_memory_leave_the_graph_whole(outputs):
    nodes = chain(
        ("MatMul", "x x", "p"),
        ("Reshape", "p flat", "c"),
        ("Softmax", "p", "s"),
        ("Reshape", "s flat", "a"),
        ("Identity", "a", "b"),
        ("MatMul", "s x", "y"),
    )
    for _ in range(2):
        feeds = {"x": floats(rng, 3, 21, 21)}
        assert_agree(graph(nodes, feeds, {"flat": np.array([63, 21])}, outputs), feeds)


def test_the_squares_of_a_float16_norm_do_not_overflow():
    nodes = chain(
        ("Pow", "x two", "p"),
        ("ReduceMean", "p axis", "v"),
        ("Add", "v epsilon", "e"),
        ("Sqrt", "e", "s"),
        ("Div", "x s", "y"),
    )
    feeds = {"x": np.array([[300, 1, -2, 3], [0.001, 0.002, 0, 0]], np.float16)}
    constants = {"two": np.array(2, "f2"), "epsilon": np.array(1e-5, "f2"), "axis": np.array([-1])}
    (got,) = plugged(graph(nodes, feeds, constants, kind=onnx.TensorProto.FLOAT16)).run(None, feeds)
    x = feeds["x"].astype(float)
    np.testing.assert_allclose(got, x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5), rtol=2e-3)


def test_a_mean_of_a_million_keeps_its_digits():
    feeds = {"x": np.ones((1, 10**6), np.float32)}
    model = graph(chain(("ReduceMean", "x axis", "y")), feeds, {"axis": np.array([-1])})
    assert abs(plugged(model).run(None, feeds)[0].item() - 1) < 1e-4


def test_erf_keeps_its_digits_near_zero():
    feeds = {"x": number([[1e-8, -1e-6, 0.24, -0.26, 88]])}
    model = graph(chain(("Erf", "x", "y")), feeds, {})
    exact = [math.erf(x) for x in feeds["x"][0]]
    np.testing.assert_allclose(plugged(model).run(None, feeds)[0][0], exact, rtol=1e-5)


@pytest.mark.parametrize("root", [2**0.5, 1.5])
def test_only_a_true_gelu_is_taken_for_one(root):
    nodes = chain(
        ("Div", "x root", "d"),
        ("Erf", "d", "e"),
        ("Add", "e one", "s"),
        ("Mul", "x half", "h"),
        ("Mul", "h s", "y"),
    )
    numbers = {"root": number(root), "one": number(1), "half": number(0.5)}
    assert_runs_alone(nodes, {"x": 2 * floats(rng, 3, 40)}, **numbers)


# With the second shape, the softmax is over two rows of scores at once, which is no attention.
@pytest.mark.parametrize("parted", [[2, 3, 4, 6], [2, 3, 2, 12]])
def test_attention_is_found_between_reshapes(parted):
    nodes = chain(
        ("Mul", "q scale", "scaled"),
        ("Transpose", "k", "kt", {"perm": [0, 2, 1]}),
        ("MatMul", "scaled kt", "scores"),
        ("Reshape", "scores parted", "by_head"),
        ("Add", "mask by_head", "masked"),
        ("Softmax", "masked", "weights"),
        ("Reshape", "weights joined", "flat"),
        ("MatMul", "flat v", "y"),
    )
    feeds = {"q": floats(rng, 6, 4, 32), "k": floats(rng, 6, 6, 32), "v": floats(rng, 6, 6, 32)}
    # The second item hides every key, as exporters write that, and so weighs them all alike.
    feeds["mask"] = floats(rng, 2, 1, 1, parted[-1])
    feeds["mask"][0, ..., -2:] = feeds["mask"][1] = np.finfo(np.float32).min
    assert_runs_alone(nodes, feeds, scale=number(0.3), parted=parted, joined=[6, 4, 6])


@pytest.mark.parametrize(
    ("left", "right"), [((2, 1, 3, 5), (4, 5, 2)), ((5,), (3, 5, 2)), ((3, 5), (5,))]
)
def test_a_product_of_two_inputs_broadcasts(left, right):
    feeds = {"a": floats(rng, *left), "b": floats(rng, *right)}
    assert_runs_alone(chain(("MatMul", "a b", "y")), feeds)


def test_shape_arithmetic_does_not_cut_the_graph():
    nodes = chain(
        ("MatMul", "x w", "h"),
        ("Shape", "h", "shape"),
        ("Gather", "shape last", "width"),
        ("Div", "width two", "halved"),
        ("Unsqueeze", "halved zero", "listed"),
        ("Slice", "shape zero back", "leading"),
        ("Concat", "leading back listed", "wanted", {"axis": 0}),
        ("Reshape", "h wanted", "split"),
        ("Slice", "split one listed three", "part"),
        ("Gather", "part last", "entry", {"axis": 1}),
        ("Unsqueeze", "entry one", "row"),
        ("Concat", "row part", "y", {"axis": 1}),
    )
    lists = {"zero": [0], "one": [1], "three": [3], "back": [-1]}
    assert_runs_alone(
        nodes, {"x": floats(rng, 2, 3, 8)}, w=floats(rng, 8, 12), last=-1, two=2, **lists
    )


@pytest.mark.parametrize(
    ("image", "filters", "settings"),
    [
        ((2, 5, 19), (7, 5, 3), {"pads": [1, 2], "strides": [2]}),
        (
            (2, 3, 9, 11),
            (4, 3, 2, 3),
            {"pads": [1, 0, 0, 2], "strides": [3, 1], "dilations": [1, 2]},
        ),
    ],
)
def test_a_convolution_takes_its_activation(image, filters, settings):
    nodes = chain(("Conv", "x w b", "c", settings), ("Gelu", "c", "y"))
    assert_runs_alone(
        nodes, {"x": floats(rng, *image)}, w=floats(rng, *filters), b=floats(rng, filters[0])
    )


def int8_graph(codes, zeros, outputs=("y",)):
    nodes = [node("DynamicQuantizeLinear", ["x"], ["codes", "step", "zero"])]
    nodes += chain(
        ("MatMulInteger", "codes w zero w_zero", "sums"),
        ("Cast", "sums", "floats", {"to": onnx.TensorProto.FLOAT}),
        ("Mul", "step w_step", "both"),
        ("Mul", "floats both", "y"),
    )
    feeds, steps = {"x": floats(rng, 5, len(codes))}, 0.01 + floats(rng, codes.shape[1]) ** 2 / 99
    expected = feeds["x"] @ ((codes.astype(np.float32) - zeros) * steps)
    constants = {"w": codes, "w_zero": zeros, "w_step": steps}
    return graph(nodes, feeds, constants, outputs), feeds, expected


@pytest.mark.parametrize(("kind", "inputs"), [(np.int8, 64), (np.uint8, 50)])
def test_an_int8_product_is_near_that_of_its_decoded_weights(kind, inputs):
    codes = rng.integers(0, 256, (inputs, 24)).astype(kind)
    zeros = (rng.integers(100, 150, 24) * (kind == np.uint8)).astype(kind)
    model, feeds, expected = int8_graph(codes, zeros)
    (got,) = plugged(model).run(None, feeds)
    assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)


def test_an_int8_product_whose_scale_is_an_output_stays_exact():
    model, feeds, _ = int8_graph(np.ones((32, 8), np.int8), np.zeros(8, np.int8), ("y", "step"))
    assert_agree(model, feeds, alone=False)


@pytest.mark.parametrize("level", [1, 3])
def test_the_log_obeys_the_level_of_the_options(level, capfd):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = level
    nodes = chain(("Conv", "x w", "y", {"group": 2}))
    model = graph(nodes, {"x": floats(rng, 1, 2, 9)}, {"w": floats(rng, 2, 1, 3)})
    provider = clattn.register_with_onnxruntime()
    offered = [each for each in onnxruntime.get_ep_devices() if each.ep_name == provider]
    options.add_provider_for_devices(offered, {})
    onnxruntime.InferenceSession(model, options)
    assert ("group is 2, and only 1 is supported" in capfd.readouterr().err) == (level == 1)


def test_a_branch_reads_the_weights_of_the_graph_around_it():
    def branch(name, *lines):
        result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        return helper.make_graph(chain(*lines), name, [], [result])

    once = branch("once", ("MatMul", "x w", "once"))
    twice = branch("twice", ("MatMul", "x w", "h"), ("MatMul", "h w", "twice"))
    nodes = [node("If", ["choice"], ["y"], then_branch=once, else_branch=twice)]
    for choice in (True, False):
        feeds = {"x": floats(rng, 3, 8), "choice": np.array([choice])}
        assert_agree(graph(nodes, feeds, {"w": floats(rng, 8, 8)}), feeds, alone=False)


def test_a_published_encoder_runs_in_one_piece():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    provider = clattn.register_with_onnxruntime()
    session = onnxruntime.InferenceSession(path, options, [provider], enable_fallback=False)
    parts = session.get_provider_graph_assignment_info()
    left = {each.op_type for part in parts if part.ep_name != provider for each in part.get_nodes()}
    assert sum(part.ep_name == provider for part in parts) == 1
    assert not left & HEAVY
    ids = rng.integers(1000, 20000, (2, 9))
    mask = (np.arange(9) < np.array([[9], [4]])).astype(np.int64)
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    got, expected = session.run(None, feeds)[0], on_cpu(path).run(None, feeds)[0]
    np.testing.assert_allclose(got, expected, 0, 1e-4, equal_nan=False)
