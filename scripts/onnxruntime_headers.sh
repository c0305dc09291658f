#!/usr/bin/env bash
# Puts ONNX Runtime's headers and C library in build/onnxruntime-cpp, where the builds look for them.
# They are of the oldest version that the plug-in serves. Debian has none, so this needs micromamba.
set -euo pipefail
prefix=$(realpath -m "$(dirname "$0")/../build/onnxruntime-cpp")
[ -e "$prefix/include" ] ||
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu'
