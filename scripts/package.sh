#!/usr/bin/env bash
# Builds a package that needs only an OpenCL driver, on Debian 12, and puts it in DIR.
# Usage: scripts/package.sh archive linux|windows|macos [DIR]
#        scripts/package.sh wheel linux|windows [DIR]
set -euo pipefail
kind=${1:-} system=${2:-}
case $kind-$system in
archive-linux | archive-windows | archive-macos | wheel-linux | wheel-windows) ;;
*)
    sed -n '3,4s/^# //p' "$0" >&2
    exit 2
    ;;
esac
target=$(realpath -m "${3:-dist}")
cd "$(dirname "$0")/.."
# shellcheck source=scripts/apt.sh
. scripts/apt.sh
# shellcheck source=packaging/toolchain.sh
. packaging/toolchain.sh
# shellcheck source=packaging/dependencies.sh
. packaging/dependencies.sh
prepare_build "$system"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$target"

if [ "$kind" = archive ]; then
    cmake -B "$work" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF "${options[@]}"
    cmake --build "$work" --parallel "$(nproc)"
    (cd "$work" && cpack -B packages >/dev/null)
    mv -v "$work"/packages/clattn-* "$target"
else
    install_tools
    "$tools/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "${options[@]/#/--config-settings=cmake.args=}" .
    tag=manylinux_2_17_x86_64
    [ "$system" = linux ] || tag=win_amd64
    mv -v "$work/$("$tools/bin/wheel" tags --platform-tag "$tag" "$work"/*.whl)" "$target"
fi
