#!/usr/bin/env bash
# Runs the kernels on 64-bit Arm with no Arm machine: Debian's arm64 PoCL under qemu-user.
# The arm64 packages are unpacked in FOLDER, not installed. It needs Debian 12.
# Usage: scripts/test_arm.sh [FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$(realpath -m "${1:-build/arm}")
root=$folder/root
# shellcheck source=scripts/apt.sh
. scripts/apt.sh
install_missing qemu-user g++-aarch64-linux-gnu cmake pkg-config

unpack_packages() {
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o Dir::State="$folder/apt" -o Dir::State::status="$folder/apt/status"
        -o Dir::Cache="$folder/apt" -o Dir::Cache::archives="$folder/debs")
    mkdir -p "$folder"/{apt/lists,debs}/partial "$root"
    touch "$folder/apt/status"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends -y pocl-opencl-icd ocl-icd-opencl-dev \
        libclblast-dev libxxhash-dev libjson-c-dev libzip-dev libcairo2-dev check
    for package in "$folder"/debs/*.deb; do
        dpkg-deb --extract "$package" "$root"
    done
    # Absolute links would lead out to this machine's own files.
    find "$root" -lname '/*' -print0 | while read -rd '' link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
    rm -r "$folder"/{apt,debs}
    touch "$folder/unpacked"
}
[ -e "$folder/unpacked" ] || unpack_packages

PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig:$root/usr/share/pkgconfig \
    cmake -B "$folder/build" --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_SYSROOT="$root" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
cmake --build "$folder/build" --parallel "$(nproc)" --target clattn_command clattn-tests >/dev/null

# PoCL starts a linker for each kernel. This machine's cross linker does that without emulation.
mkdir -p "$folder/bin"
rm -f "$folder/bin/ld"
libraries=$(dirname "$(aarch64-linux-gnu-gcc -print-libgcc-file-name)")
printf '#!/usr/bin/env bash\nexec aarch64-linux-gnu-ld "$@" -L%q\n' "$libraries" >"$folder/bin/ld"
chmod +x "$folder/bin/ld"

export PATH=$folder/bin:$PATH OCL_ICD_VENDORS=pocl.icd POCL_CACHE_DIR=$folder/driver-cache
export CLATTN_TUNING_DIR=$folder/no-tuning
# With no cache folder clattn asks for no binaries, for which PoCL would compile each kernel again.
unset CLATTN_CACHE_DIR XDG_CACHE_HOME HOME
# PoCL cannot see which processor is emulated. It finds its files from its library's path.
cpu=neoverse-n1
arm() {
    POCL_LLVM_CPU_NAME=neoverse-n1 qemu-aarch64 -cpu "$cpu" -L "$root" -E LD_LIBRARY_PATH="$root/usr/lib/aarch64-linux-gnu" "$@"
}

arm "$folder/build/clattn" selftest
# Naming the variant makes it an error if a plainer one has to stand in.
CLATTN_VARIANTS=blocks_sdot arm "$folder/build/tests/clattn-tests" integer_dots
cpu=max CLATTN_VARIANTS=dot_slabs_i8mm arm "$folder/build/tests/clattn-tests" integer_dots
