#!/usr/bin/env bash
# Builds, tests, tunes and benchmarks on this machine's best device, with no network, and writes
# one report. Run it from a bundle (see make_bundle.sh), or from a checkout that already builds.
# Usage: scripts/device_report.sh REPORT.md [STEP...]
# Steps: selftest tests benchmark tune peers (default: all). Each adds to the report.
# shellcheck disable=SC2317 # the steps are called through section
set -uo pipefail
report=$(realpath "${1:?usage: $0 REPORT.md [STEP...]}")
shift
cd "$(dirname "$0")/.." || exit
build=$PWD/build-report
failures=0

deps=$(realpath ../deps 2>/dev/null)
if [ -d "$deps" ]; then
    export PATH=$deps/bin:$PATH CMAKE_PREFIX_PATH=$deps PKG_CONFIG_LIBDIR=$deps/lib/pkgconfig
    export LD_LIBRARY_PATH=$deps/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
mkdir -p "$build/vendors" "$build/tests/locales"
# Containers have NVIDIA's library, but not the file that announces it.
if [ -z "${OCL_ICD_VENDORS:-}" ] && command -v nvidia-smi >/dev/null && ! grep -qs nvidia /etc/OpenCL/vendors/*; then
    echo libnvidia-opencl.so.1 >"$build/vendors/nvidia.icd"
    export OCL_ICD_VENDORS=$build/vendors
fi
export CLATTN_TUNING_DIR=$build/tuning

# section TITLE COMMAND...: a failure is recorded, and the rest still runs.
section() {
    printf '\n## %s\n\n```\n' "$1" | tee -a "$report"
    "${@:2}" 2>&1 | tee -a "$report"
    local status=${PIPESTATUS[0]}
    printf '```\n\nExit status %s after %s s in all.\n' "$status" "$SECONDS" | tee -a "$report"
    failures=$((failures + (status != 0)))
    return "$status"
}

build() {
    cmake -S . -B "$build" --log-level=WARNING && cmake --build "$build" --parallel "$(nproc)" >/dev/null && "$build/clattn" devices
}

run_tests() {
    local fixtures=()
    if [ -d "$deps" ]; then
        cp -r "$deps/share/de_DE.UTF-8" "$build/tests/locales"
        fixtures=(--fixture-exclude-setup locale --exclude-regex '^locale$')
    fi
    (cd "$build" && ctest --parallel $(($(nproc) < 8 ? $(nproc) : 8)) --output-on-failure "${fixtures[@]}")
}

tune() {
    "$build/clattn" tune --seconds "${TUNE_SECONDS:-120}" && cat "$CLATTN_TUNING_DIR"/* &&
        "$build/clattn-bench" --only "${WORKLOADS:-}" --seconds 0.2
}

section "Build and devices" build || exit
[ $# -gt 0 ] || set -- selftest tests benchmark tune peers
for step in "$@"; do
    case $step in
    selftest) section "Self-test" "$build/clattn" selftest ;;
    tests) section "Tests" run_tests ;;
    benchmark) section "Benchmark" "$build/clattn-bench" --only "${WORKLOADS:-}" --seconds 0.2 ;;
    tune) section "Tuning, and the benchmark after it" tune ;;
    peers)
        if python3 -c "import torch" 2>/dev/null; then
            section "Beside PyTorch" python3 bench/compare.py "$build" --only "${WORKLOADS:-}" --rounds 1
        else
            section "Beside PyTorch" echo "PyTorch is not installed."
        fi
        ;;
    *) section "Unknown step $step" false ;;
    esac
done
exit $((failures > 0))
