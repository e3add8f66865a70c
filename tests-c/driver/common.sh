# shellcheck shell=bash
# Each test runs in an empty folder, where the latest run's stdout is in `out` and its stderr in `err`.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
touch out err
export MIOPEN_CUSTOM_CACHE_DIR=$work/cache MIOPEN_USER_DB_PATH=$work/db

# The tests share their shapes, and so their kernels.
# shellcheck disable=SC2034
conv=(conv -n 2 -c 5 -H 9 -W 11 -k 7 -p 1 -q 2 -u 2)
# shellcheck disable=SC2034
activ=(activ -n 2 -c 3 -H 4 -W 8 -i 1)

fail() {
    tail -n 60 out err
    echo "FAILED at line ${BASH_LINENO[-2]}: $*"
    exit 1
}

# exits STATUS ARGUMENTS...
exits() {
    local status=0
    "$DRIVER" "${@:2}" >out 2>err || status=$?
    ((status == $1)) || fail "MIOpenDriver ${*:2} exited with $status, not $1"
}
passes() { exits 0 "$@"; }

# has FILE PATTERN..., lacks FILE PATTERN
has() {
    local pattern
    for pattern in "${@:2}"; do grep -qE -- "$pattern" "$1" || fail "$1 lacks $pattern"; done
}
lacks() { ! grep -E -- "$2" "$1" || fail "$1 has $2"; }

# holds EXPRESSION: true in Python, where `it` is the JSON on stdout.
holds() { python3 -c "import json; it = json.load(open('out')); assert $1" || fail "$1"; }

# The commands of commands.txt.
listed() { grep -E '^[a-zA-Z]' "$here/commands.txt"; }
