# Sourced by scripts/run and scripts/test. Each step does nothing when its result is already there.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
tools=$root/.tools
export PATH=$venv/bin:$tools/bin:$PATH:/usr/sbin

say() { echo "setup: $*" >&2; }
fail() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

from_debian() {
    have apt-get || return 1
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if [ "$(id -u)" != 0 ]; then
        have sudo || return 1
        if [ -t 0 ]; then apt=(sudo "${apt[@]}"); else apt=(sudo -n "${apt[@]}"); fi
    fi
    say "installing $* with apt-get"
    # One unreachable source fails the update, and the others may still have the package.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >&2
}

from_homebrew() {
    have brew && say "installing $* with Homebrew" && brew install "$@" >&2
}

from_conda_forge() {
    local conda action=create
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    if [ -d "$tools/conda-meta" ]; then action=install; fi
    say "installing $* from conda-forge into .tools"
    "$conda" "$action" --yes --quiet --prefix "$tools" --override-channels --channel conda-forge "$@" >&2
}

make_venv() {
    local python
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue
        # Debian ships this part of the standard library apart.
        "$python" -c 'import ensurepip' 2>/dev/null || from_debian "$python-venv" || true
        say "creating .venv"
        "$python" -m venv "$venv" >&2
        return
    done
    fail "Python 3.11 or later is needed"
}

# pip_install_when_changed FILE ARGUMENTS...: a copy of FILE in .venv records what was last installed.
pip_install_when_changed() {
    local record wanted
    record=$venv/installed-$(basename "$1")
    wanted=$(echo "$root" && cat "$root/$1")
    [ "$wanted" != "$(cat "$record" 2>/dev/null)" ] || return 0
    say "installing $1"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps "${@:2}" >&2
    echo "$wanted" >"$record"
}

# setup_python run|dev
setup_python() {
    [ -x "$venv/bin/python" ] && [ -e "$venv/bin/pip" ] || make_venv
    pip_install_when_changed "requirements/$1.txt" --requirement "$root/requirements/$1.txt"
    pip_install_when_changed pyproject.toml --no-build-isolation --editable "$root"
}

# Asks the program itself, so that the two cannot disagree on what counts as installed.
can_find() {
    "$venv/bin/python" -P -c "
import sys
from tillwatch.dev import binaries, errors
try:
    binaries.find_$1()
except errors.DevError as error:
    sys.exit(f'setup: {error}')"
}

# setup_server NAME DEBIAN_PACKAGE HOMEBREW_FORMULA CONDA_PACKAGE
setup_server() {
    can_find "$1" 2>/dev/null && return
    # An older Debian or Ubuntu installs a version that is too old, hence the second look.
    from_debian "$2" && can_find "$1" 2>/dev/null && return
    from_homebrew "$3" || from_conda_forge "$4" || true
    can_find "$1"
}

setup_servers() {
    setup_server postgres postgresql postgresql@17 'postgresql>=15'
    setup_server redis redis-server redis redis-server
}

# setup_programs PROGRAM[:DEBIAN_PACKAGE]...
setup_programs() {
    local entry
    for entry in "$@"; do
        have "${entry%:*}" || from_debian "${entry#*:}" ||
            fail "the tests need ${entry%:*} on the PATH (on Debian: sudo apt-get install ${entry#*:})"
    done
}
