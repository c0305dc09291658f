# shellcheck shell=bash
# Sourced: builds the libraries that a package has inside it, from Debian's source packages.

# fetch_sources FOLDER PACKAGE...: unpacks each in FOLDER/PACKAGE, with Debian's patches.
fetch_sources() (
    mkdir -p "$1"/{parts,lists/partial,cache}
    cd "$1" || exit
    local package apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/parts"
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache")
    [ -n "$(apt-get indextargets)" ] || as_root apt-get update -qq
    # shellcheck disable=SC2016 # apt's own variables
    apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Release: bookworm' | sort -u >sources.list
    "${apt[@]}" update
    for package in "${@:2}"; do
        if [ "$package" = pixman ]; then # it has no patches
            "${apt[@]}" source --download-only --tar-only pixman
            mkdir pixman
            tar -xf pixman_*.orig.tar.gz --strip-components=1 -C pixman
        else
            "${apt[@]}" source --download-only "$package"
            dpkg-source --no-check --extract "$package"_*.dsc "$package"
        fi
    done
)

# build_dependencies FOLDER, after use_toolchain has filled it.
build_dependencies() (
    local prefix=$1/prefix toolchain=$1/toolchain.cmake sources=$1/sources package
    rm -rf "$sources" "$prefix"
    fetch_sources "$sources" zlib json-c libzip libpng1.6 pixman cairo
    cd "$sources" || exit
    MAKEFLAGS=-j$(nproc)
    export MAKEFLAGS CFLAGS="-O1 -pipe -fPIC -fvisibility=hidden -w" CPPFLAGS=-I$prefix/include LDFLAGS=-L$prefix/lib
    with_cmake() {
        cmake -S "$1" -B "$1/built" --toolchain "$toolchain" -DCMAKE_INSTALL_PREFIX="$prefix" -DBUILD_SHARED_LIBS=OFF "${@:2}"
        cmake --build "$1/built" --target install
    }
    # with_configure PACKAGE "FOLDER..." OPTION...: only those folders, since the others hold tests.
    with_configure() (
        cd "$1" || exit
        # shellcheck disable=SC2154 # use_toolchain sets it
        ./configure --host="$host" --build=x86_64-pc-linux-gnu --prefix="$prefix" --disable-shared --disable-dependency-tracking "${@:3}"
        # Debian's patches make the generated files look stale.
        make install SUBDIRS="$2" AUTOMAKE=: AUTOCONF=: ACLOCAL=: AUTOHEADER=:
    )
    (cd zlib && ./configure --static --uname=Linux --prefix="$prefix" && make install)
    with_cmake json-c -DBUILD_TESTING=OFF -DDISABLE_WERROR=ON -DDISABLE_EXTRA_LIBS=ON
    with_cmake libzip -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF -DENABLE_{COMMONCRYPTO,GNUTLS,MBEDTLS,OPENSSL,WINDOWS_CRYPTO,BZIP2,LZMA,ZSTD}=OFF
    with_cmake libpng1.6 -DPNG_{SHARED,EXECUTABLES,TESTS,HARDWARE_OPTIMIZATIONS}=OFF
    with_configure pixman pixman --disable-{gtk,libpng,openmp,mmx,sse2,ssse3,arm-a64-neon}
    with_configure cairo src --disable-{xlib,xcb,quartz,ft,fc,ps,pdf,script,gobject,trace,interpreter,symbol-lookup} \
        ax_cv_c_float_words_bigendian=no

    mkdir -p "$prefix"/{licences,opencl}
    cp -r /usr/include/CL "$prefix/opencl"
    # Apple's framework has the same header under another name.
    [[ $host != *darwin ]] || cp -r /usr/include/CL "$prefix/opencl/OpenCL"
    cp -r "$prefix"/opencl/* /usr/include/xxhash.h "$prefix/include"
    cp pixman/COPYING "$prefix/licences/pixman.txt"
    for package in zlib json-c libzip libpng1.6 cairo; do
        cp "$package/debian/copyright" "$prefix/licences/$package.txt"
    done
    cp cairo/COPYING-MPL-1.1 "$prefix/licences/MPL-1.1.txt"
    cp /usr/share/doc/libxxhash-dev/copyright "$prefix/licences/xxhash.txt"
    cp /usr/share/common-licenses/Apache-2.0 "$prefix/licences/opencl-headers.txt"
)

# prepare_build linux|windows|macos
# Sets `options` to CMake's for that system. The libraries are kept until these scripts change.
prepare_build() {
    local scripts=${BASH_SOURCE[0]%/*} folder=${XDG_CACHE_HOME:-$HOME/.cache}/clattn-packaging/$1 headers
    use_toolchain "$1" "$folder"
    if ! cat "$scripts"/*.sh | cmp --silent - "$folder/built-by"; then
        echo "Building the libraries that clattn bundles for $1; the log is $folder/log"
        build_dependencies "$folder" >"$folder/log" 2>&1
        rm -rf "$folder/sources"
        cat "$scripts"/*.sh >"$folder/built-by"
    fi
    options=(-DCMAKE_TOOLCHAIN_FILE="$folder/toolchain.cmake" -DCLATTN_BUNDLED="$folder/prefix" -DCLATTN_BENCHMARKS=OFF)
    # ONNX Runtime's headers are the same for every system.
    headers=${ONNXRUNTIME_HEADERS:-$scripts/../build/onnxruntime-cpp/include/onnxruntime/core/session}
    [ ! -e "$headers" ] || options+=(-DCLATTN_ONNXRUNTIME_INCLUDE_DIR="$(realpath "$headers")")
}
