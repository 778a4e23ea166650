# shellcheck shell=bash
# Sourced by the other scripts. Each `need_*` installs something if it is missing, and is quick if it is not.

# shellcheck disable=SC2034 # For the scripts that source this one.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

die() {
    echo "error: $*" >&2
    exit 1
}

# Debian keeps servers in /usr/sbin, which is not on an ordinary user's PATH.
have() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null
}

as_root() {
    if [[ $EUID -eq 0 ]]; then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "sudo is not installed; run this as root, then try again: $*"
    fi
}

# install_package DEBIAN_PACKAGES HOMEBREW_FORMULA
install_package() {
    if have apt-get; then
        echo "Installing $1" >&2
        # shellcheck disable=SC2086 # The names are meant to be split.
        as_root sh -c 'apt-get -q update; DEBIAN_FRONTEND=noninteractive apt-get -qy install "$@"' \
            sh --no-install-recommends $1 >&2
    elif have brew; then
        brew install "$2" >&2
    else
        die "$2 is missing: install it, or on macOS install Homebrew (https://brew.sh), then try again"
    fi
}

need_program() {
    have "$1" || install_package "$1" "$1"
}

# Debian enables and starts a server's system service as it installs the package. Only the program is wanted.
need_server() {
    have "$1" && return
    install_package "$1" "$1"
    if have systemctl; then as_root systemctl --quiet disable "$1.service"; fi
    if [[ -d /run/systemd/system ]]; then as_root systemctl stop "$1.service"; fi
}

# The tests start their own PostgreSQL. Debian would also make a cluster, and run it as a system service.
need_postgres() {
    have initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null && return
    if have apt-get; then
        install_package postgresql-common postgresql
        as_root mkdir -p /etc/postgresql-common/createcluster.d
        as_root tee /etc/postgresql-common/createcluster.d/no-main.conf <<<'create_main_cluster = false' >/dev/null
        install_package postgresql postgresql
        as_root rm /etc/postgresql-common/createcluster.d/no-main.conf
    else
        install_package postgresql postgresql
    fi
}

# Sets CHROMIUM to a browser for the console's tests, unless it is set.
need_chromium() {
    if [[ -z ${CHROMIUM:-} ]]; then
        need_program chromium
        CHROMIUM=$(command -v chromium)
    fi
    export CHROMIUM
}

# What it takes to build and run the gateway.
need_gateway_tools() {
    have cargo || die "Rust is not installed: get it from https://rustup.rs, then try again in a new terminal"
    if [[ $(uname) == Darwin ]]; then
        xcode-select --print-path >/dev/null 2>&1 ||
            die "there is no C compiler: run 'xcode-select --install', then try again"
    elif ! cc -E - <<<'#include <stdio.h>' >/dev/null 2>&1; then
        install_package "gcc libc6-dev" gcc
    fi
    need_server nats-server
}

# need_node_packages FOLDER: installs FOLDER/package-lock.json into FOLDER/node_modules.
need_node_packages() {
    have npm || install_package "nodejs npm" node
    local installed=$1/node_modules/.installed
    cmp -s "$1/package-lock.json" "$installed" && return
    (cd "$1" && npm ci --prefer-offline --ignore-scripts --no-audit --no-fund >&2)
    cp "$1/package-lock.json" "$installed"
}

# need_python_packages FOLDER: installs FOLDER/requirements.txt into FOLDER/.venv.
need_python_packages() {
    local installed=$1/.venv/.installed
    [[ -x $1/.venv/bin/python ]] && cmp -s "$1/requirements.txt" "$installed" && return
    local suitable='import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
    python3 -c "$suitable" 2>/dev/null || install_package python3-venv python
    hash -r
    python3 -c "$suitable" || die "python3 must be 3.11 or later, and is $(python3 --version)"
    python3 -m venv --clear "$1/.venv"
    "$1/.venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$1/requirements.txt"
    cp "$1/requirements.txt" "$installed"
}
