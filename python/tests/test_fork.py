import subprocess
import sys

import pytest

# The child leaves through Python's normal exit, so its finalisers run.
PROGRAM = """
import os, signal, sys
import clattn, numpy as np

x = np.ones((3, 40), np.float32)
uses = [
    lambda: clattn.scaled_dot_product_attention(x[:, :20], x[:, :20], x[:, :20]),
    lambda: clattn.PositionalEncoding()(x),
    lambda: clattn.MultiHeadAttention(40, 2),
    clattn.device_name,
]
if sys.argv[1] == "used":
    layer = clattn.MultiHeadAttention(40, 2)
    uses.append(lambda: layer(x))
    for use in uses:
        use()
if os.fork() == 0:
    signal.alarm(120)
    for use in uses:
        try:
            use()
            print("ran")
        except clattn.Error as error:
            print("refused" if "spawn" in str(error) else error)
    layer = None
    sys.exit()
print(os.wait()[1], uses[0]().sum().round())
"""


@pytest.mark.parametrize(("parent", "child"), [("used", ["refused"] * 5), ("unused", ["ran"] * 4)])
def test_a_forked_child_works_or_raises_and_the_parent_goes_on(parent, child):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, parent], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == [*child, "0", "60.0"]
    assert "Exception" not in done.stderr
