"""The Windows command under Wine, beside the Linux one. CLATTN_WINDOWS is where it is installed."""

import json
import os
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

WINDOWS = ["wine", str(Path(os.environ["CLATTN_WINDOWS"], "bin/clattn.exe").resolve())]
LINUX = [str(Path(os.environ["CLATTN_BUILD"], "clattn").resolve())]
FOLDER = "modèle 注意"
LONG_FOLDER = "/".join([FOLDER * 8] * 4)
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(FOLDER).mkdir()


def run(*words, command=WINDOWS, status=0, **environment):
    done = subprocess.run(
        [*command, *words], capture_output=True, encoding="utf-8", env=os.environ | environment
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def encode(*words, **options):
    return run("encode", "--length", "3", "--dim", "4", *words, **options)


def write_model(path, width=128, vocabulary=256):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(64)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    inner = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    rows = {f"blk.0.{name}": width for name in inner}
    for name, count in (rows | {"token_embd": vocabulary, "output": vocabulary}).items():
        kind = gguf.GGMLQuantizationType.Q4_0
        blocks = gguf.quantize(rng.standard_normal((count, width), np.float32) / 8, kind)
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_the_self_test_passes():
    assert "a whole decoder" in run("selftest", "--engine", "fused")


def test_a_model_gives_the_tokens_that_it_gives_on_linux():
    write_model(f"{FOLDER}/模型.gguf")
    np.save("ids.npy", [[5, 9, 200, 31]])
    words = ["generate", "--tokens", "ids.npy", "--max-tokens", "12", "--ignore-eos"]
    run(*words, "--model", f"{FOLDER}\\模型.gguf", "-o", f"{FOLDER}\\neü.npy")
    run(*words, "--model", f"{FOLDER}/模型.gguf", "-o", "linux.npy", command=LINUX)
    expected = np.load("linux.npy")
    assert len(set(expected[0])) > 3
    np.testing.assert_array_equal(np.load(f"{FOLDER}/neü.npy"), expected)


def assert_is_read(spec, x):
    run("encode", "--x", spec, "--shift", "0", "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), x, atol=1e-6)


def test_a_tensor_is_read_from_past_4_gib():
    x, gap = rng.standard_normal((3, 4), np.float32), 5 << 30
    header = json.dumps(
        {
            "gap": {"dtype": "F32", "shape": [gap // 4], "data_offsets": [0, gap]},
            "x": {"dtype": "F32", "shape": [3, 4], "data_offsets": [gap, gap + x.nbytes]},
        }
    ).encode()
    with open("large.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.seek(gap, os.SEEK_CUR)
        file.write(x.tobytes())
    assert_is_read(f"Z:{Path.cwd()}\\large.safetensors:x", x)
    os.remove("large.safetensors")


def test_a_compressed_npz_is_read():
    x = rng.standard_normal((3, 4), np.float32)
    os.makedirs(LONG_FOLDER)
    np.savez_compressed(f"{LONG_FOLDER}/both.npz", other=x + 1, x=x)
    assert_is_read(f"{LONG_FOLDER}/both.npz:x", x)


@pytest.mark.parametrize("folder", [FOLDER, LONG_FOLDER], ids=["short", "long"])
def test_an_output_replaces_the_earlier_one_and_leaves_nothing_else(folder):
    os.makedirs(folder, exist_ok=True)
    Path(folder, "table.npy").write_text("earlier")
    encode("-o", f"{folder}/table.npy")
    assert np.load(f"{folder}/table.npy").shape == (3, 4)
    assert os.listdir(folder) == ["table.npy"]


def test_a_read_only_output_is_refused_before_the_work():
    Path("kept.npy").touch(0o444)
    assert "cannot be written" in encode("-o", "kept.npy", status=2)


def test_a_plot_is_drawn():
    os.makedirs(LONG_FOLDER)
    encode("--plot", f"{LONG_FOLDER}/table.png", "-o", "NUL")
    assert Path(LONG_FOLDER, "table.png").read_bytes().startswith(b"\x89PNG")


def test_outputs_that_differ_only_in_letter_case_are_refused():
    assert "one file" in encode("-o", "É.svg", "--plot", ".\\é.SVG", status=2)


def test_a_model_is_not_replaced():
    write_model("model.gguf")
    np.save("ids.npy", [[1]])
    words = ["run", "--tokens", "ids.npy", "--model", "model.gguf", "-o", "MODEL.gguf"]
    assert "would replace" in run(*words, status=2)


def test_a_message_names_the_file_in_utf_8():
    assert f"{FOLDER}\\absent.npy" in encode("-o", f"no\\{FOLDER}\\absent.npy", status=2)


def test_without_opencl_it_starts_and_says_what_to_install():
    assert "graphics driver" in encode("-o", "out.npy", status=1, WINEDLLOVERRIDES="opencl=d")


def test_without_clblast_its_engine_is_refused_by_name():
    assert "CLBlast" in run("selftest", "--engine", "clblast", status=2)
