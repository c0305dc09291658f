# shellcheck shell=bash
# Sourced: a compiler for another system, on Debian 12. Linux counts as one, since its packages are
# for an older C library than the machine's.

# use_toolchain linux|windows|macos FOLDER
# Writes FOLDER/toolchain.cmake, and sets `host` and the variables that `configure` scripts read.
# The libraries of FOLDER/prefix are then the only ones that a build finds.
use_toolchain() {
    local folder=$2 system processor=x86_64 zig_target flags=
    mkdir -p "$folder"/{bin,prefix}
    install_missing build-essential cmake pkg-config xz-utils opencl-c-headers libxxhash-dev
    case $1 in
    linux) system=Linux host=x86_64-linux-gnu zig_target=x86_64-linux-gnu.2.17 ;;
    macos) system=Darwin processor=arm64 host=aarch64-apple-darwin zig_target=aarch64-macos.11.0 ;;
    windows) system=Windows host=x86_64-w64-mingw32 flags="-static -fstack-protector" ;; # Cairo calls libssp
    *)
        echo "There is no system '$1'; expected linux, windows or macos." >&2
        return 2
        ;;
    esac
    # tool NAME WORD...: a script that runs those words with its own after them.
    tool() {
        printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$folder/bin/$1"
        chmod +x "$folder/bin/$1"
    }
    if [ "$1" = windows ]; then
        install_missing gcc-mingw-w64-x86-64-win32
        tool cc "$host-gcc-win32"
        tool ar "$host-ar"
        tool ranlib "$host-ranlib"
        tool strip "$host-strip"
    else
        install_tools
        local zig
        zig=$("$tools/bin/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
        # With Clang's own macros, zlib and libpng take macOS for the Mac OS of the 1990s.
        tool cc "$zig" cc -target "$zig_target" -g0 -fno-define-target-os-macros
        tool ar "$zig" ar
        tool ranlib "$zig" ranlib
        tool strip true # it would break the signature that macOS asks for
    fi
    tool pkg-config env PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR="$folder/prefix/lib/pkgconfig" /usr/bin/pkg-config --static
    export CC=$folder/bin/cc AR=$folder/bin/ar RANLIB=$folder/bin/ranlib PKG_CONFIG=$folder/bin/pkg-config
    # CMake asks the host whether macOS has @rpath, and forgets what a toolchain file says of it.
    printf 'if(APPLE)\n  set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)\nendif()\n' >"$folder/rules.cmake"
    cat >"$folder/toolchain.cmake" <<END
set(CMAKE_SYSTEM_NAME $system)
set(CMAKE_SYSTEM_PROCESSOR $processor)
set(CMAKE_C_COMPILER "$CC")
set(CMAKE_AR "$AR" CACHE FILEPATH "")
set(CMAKE_RANLIB "$RANLIB" CACHE FILEPATH "")
set(CMAKE_STRIP "$folder/bin/strip" CACHE FILEPATH "")
set(CMAKE_RC_COMPILER $host-windres)
set(CMAKE_INSTALL_NAME_TOOL true) # each library is linked with the paths that it is installed with
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_USER_MAKE_RULES_OVERRIDE "$folder/rules.cmake")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_\${kind}_LINKER_FLAGS_INIT "$flags")
endforeach()
set(CMAKE_FIND_ROOT_PATH "$folder/prefix")
set(CMAKE_PREFIX_PATH /)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_\${kind} ONLY)
endforeach()
set(PKG_CONFIG_EXECUTABLE "$PKG_CONFIG" CACHE FILEPATH "")
END
}

# Zig's C compiler, and the tool that labels a wheel.
install_tools() {
    tools=${XDG_CACHE_HOME:-$HOME/.cache}/clattn-packaging/tools
    install_missing python3-venv
    [ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check 'pip>=23.1' ziglang==0.17.1 wheel
}
