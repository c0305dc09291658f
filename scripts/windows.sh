#!/usr/bin/env bash
# Cross-builds clattn for 64-bit Windows on Debian 12, and installs it in DIR. The command is then
# DIR/bin/clattn.exe, which needs only an OpenCL driver.
# Usage: scripts/windows.sh DIR [CMAKE_OPTION...]
set -euo pipefail
target=$(realpath -m "${1:?usage: $0 DIR [CMAKE_OPTION...]}")
cd "$(dirname "$0")/.."
# shellcheck source=scripts/apt.sh
. scripts/apt.sh
# shellcheck source=packaging/toolchain.sh
. packaging/toolchain.sh
# shellcheck source=packaging/dependencies.sh
. packaging/dependencies.sh
prepare_build windows
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake -B "$work" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_INSTALL_MESSAGE=NEVER "${options[@]}" "${@:2}"
cmake --build "$work" --parallel "$(nproc)"
cmake --install "$work" --prefix "$target"
