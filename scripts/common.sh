# Sourced by the other scripts, which then run in the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Every integration but `mpi`. `--all-features` would add `link-opencl`, and so skip the run-time loader.
FEATURES=approx,approx-05,argmin,complex,half,matrix-market,ndarray,ndarray-016,npy,proptest,serde,sprs,tracing

# PoCL's handler would hide a division by zero.
export POCL_SIGFPE_HANDLER=0

step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS"
}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Installs those of these Debian packages that are missing, and says so.
need() {
    local missing=() sudo=()
    if ! command -v apt-get > /dev/null; then
        echo "There is no apt here. If a step fails, install your system's equivalent of: $*"
        return
    fi
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2> /dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    echo "Installing with apt: ${missing[*]}"
    # One script at a time, as apt does not wait for itself.
    flock scripts/common.sh "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        sh -c "apt-get update -qq && apt-get install -qq -y --no-install-recommends ${missing[*]}" > /dev/null
}

# The `mpi` crate reads MPI's headers with libclang.
need_mpi() {
    need mpich libmpich-dev libclang-dev
}

# Installs a conda-forge package under target/, unless it is there, and prints its prefix.
conda_prefix() {
    local prefix="$PWD/target/conda/${1%%=*}"
    if [[ ! -d $prefix/conda-meta ]]; then
        command -v micromamba > /dev/null || fail "$1 comes from conda-forge: install micromamba first"
        echo "Installing from conda-forge: $1" >&2
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1" >&2 || return
    fi
    echo "$prefix"
}

suite() {
    cargo test --quiet --features "$FEATURES" --test suite -- "$@"
}

suite_list() {
    suite --list "$@" | sed -n 's/: test$//p'
}

# Runs the tests whose names it reads, in several processes, because PoCL compiles on one thread in each.
suite_in_parallel() {
    xargs -n 6 -P "$(nproc)" cargo test --quiet --features "$FEATURES" --test suite -- --exact --test-threads 1
}
