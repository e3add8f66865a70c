# shellcheck shell=bash
# Shared by the scripts: finds what is missing, installs it on Debian and Ubuntu, and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
missing_packages=()
missing_things=()

say() { printf '== %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

has() { command -v "$1"; }
has_library() { cc -x c -include "$1" -o /dev/null - "$2" <<<'int main(void) { return 0; }'; }
has_device() { [[ $(clinfo --list) == *Device* ]]; }

# need PACKAGE DESCRIPTION PROBE...: notes the Debian package for install_missing if the probe fails.
need() {
    if ! "${@:3}" &>/dev/null; then
        missing_packages+=("$1")
        missing_things+=("$2 (Debian: $1)")
    fi
}

install_missing() {
    ((${#missing_packages[@]})) || return 0
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    say "Missing on this machine:"
    printf '     %s\n' "${missing_things[@]}" >&2
    has apt-get >/dev/null || fail "install these with your package manager, then run $0 again"
    ((EUID == 0)) || has sudo >/dev/null || fail "as root, run: apt-get install ${missing_packages[*]}"
    say "Installing them with apt-get"
    "${as_root[@]}" apt-get update -qq || say "apt-get update failed; going on with the lists that are there"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing_packages[@]}"
    missing_packages=()
    missing_things=()
}

need_data_set() {
    need dataset-fashion-mnist "the four Fashion-MNIST files, in /usr/share/datasets/fashion-mnist" \
        test -r /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
}

# Installs what every build needs, what has been noted with `need`, and a device if there is none.
prepare_machine() {
    has cargo >/dev/null || fail "cargo is missing: install Rust from https://rustup.rs"
    need build-essential "C and C++ compilers, and make" eval 'has cc && has c++ && has make'
    need cmake "CMake 3.22 or later" has cmake
    need ocl-icd-opencl-dev "the OpenCL loader and headers" has_library CL/cl.h -lOpenCL
    need zlib1g-dev "zlib and its header" has_library zlib.h -lz
    need clinfo "clinfo, to look for OpenCL devices" has clinfo
    install_missing
    need pocl-opencl-icd "an OpenCL device: a GPU's driver, or PoCL for the CPU" has_device
    install_missing
    has_device || fail "clinfo --list still shows no OpenCL device"
}

# python_packages NAME REQUIREMENT...: makes build/NAME a Python environment that holds these.
python_packages() {
    local folder=$root/build/$1
    [[ -f $folder/installed && $(<"$folder/installed") == "${*:2}" ]] && return
    need python3-venv "Python 3 with venv" python3 -c 'import ensurepip'
    install_missing
    say "Installing ${*:2} into build/$1 with pip"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --no-compile --disable-pip-version-check "${@:2}"
    echo "${*:2}" >"$folder/installed"
}

prepare_pytorch() {
    python_packages pytorch torch==2.16.0 torchvision==0.29.2 timm==1.0.32 transformers==5.27.1 pytest expecttest hypothesis
}

# Unpacks NVIDIA's OpenCL compiler and installs its assembler under build/, where no other program sees them.
prepare_nvidia_compiler() {
    python_packages ptxas --no-deps nvidia-cuda-nvcc==13.0.88
    local library folder=$root/build/nvvm keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    [[ -e $folder/libnvidia-ptxjitcompiler.so ]] && return
    has apt-get >/dev/null || fail "copy libnvidia-nvvm.so and libnvidia-ptxjitcompiler.so from NVIDIA's driver to $folder"
    need debian-archive-keyring "the keys of Debian's archive" test -r $keyring
    install_missing
    say "Unpacking libnvidia-nvvm4 and libnvidia-ptxjitcompiler1, from the non-free part of Debian 12, into build/nvvm"
    rm -rf "$folder"
    mkdir -p "$folder/apt/lists/partial"
    echo "deb [signed-by=$keyring] http://deb.debian.org/debian bookworm non-free" >"$folder/apt/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt")
    (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download libnvidia-nvvm4 libnvidia-ptxjitcompiler1)
    find "$folder/apt" -maxdepth 1 -name '*.deb' -exec dpkg-deb --extract {} "$folder/apt" \;
    for library in libnvidia-nvvm.so libnvidia-ptxjitcompiler.so; do
        find "$folder/apt/usr/lib" -type f -name "$library.*" -exec mv {} "$folder/$library" \;
    done
    rm -r "$folder/apt"
}

# HIP's headers go under build/, since their package would also install the real runtime.
prepare_amd_compiler() {
    need libamd-comgr-dev "ROCm's compiler library and its header" has_library stddef.h -lamd_comgr
    install_missing
    local folder=$root/build/hip-headers
    [[ -d $folder/usr || -d /usr/include/hip ]] && return
    has apt-get >/dev/null || fail "install HIP's headers, for hip/hip_runtime_api.h"
    say "Unpacking libamdhip64-dev into build/hip-headers"
    mkdir -p "$folder"
    (cd "$folder" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download libamdhip64-dev && dpkg-deb --extract ./*.deb .)
}

# configure NAME CMAKE_ARGUMENTS...: sets up build/NAME. The builds of a flavour share cargo's folder. That of
# a name with "hip" in it is the HIP flavour.
configure() {
    local flavour=OpenCL cargo_folder=${CARGO_TARGET_DIR:-$root/target}
    [[ $1 != *hip* ]] || flavour=HIP cargo_folder+=/hip
    cmake -S "$root" -B "$root/build/$1" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
        -DMIOPEN_BACKEND=$flavour -DMIOPEN_CARGO_TARGET_DIR="$cargo_folder" "${@:2}"
}

# One build of the Rust code serves both suites. It is the debug build, where an overflow fails its test.
configure_tests() {
    configure test -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-g -O1" -DMIOPEN_CARGO_FLAGS=--all-targets \
        -DMIOPEN_BUILD_TESTS=ON -DMIOPEN_BUILD_EXAMPLES=ON
}

configure_hip_tests() {
    prepare_amd_compiler
    configure hip -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-g -O1" -DMIOPEN_BUILD_TESTS=ON -DMIOPEN_BUILD_EXAMPLES=ON
}

# build NAME [--target TARGET...]
build() { cmake --build "$root/build/$1" --parallel "$(nproc)" "${@:2}"; }
