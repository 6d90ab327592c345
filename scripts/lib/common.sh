# shellcheck shell=bash
#
# Sourced by every script: strict mode, messages, and installing packages.

set -euo pipefail

# The top of the source tree.
top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034
jobs=${JOBS:-$(getconf _NPROCESSORS_ONLN)}
# The commit of version 1.0.
# shellcheck disable=SC2034
released=eb4a5ec

# The builds that we start are not part of the make that started us.
unset MAKEFLAGS MFLAGS MAKELEVEL

say() { printf '== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }

# The sources of one kind, relative to $top: sources '*.c' '*.h'
sources() {
	local pattern
	for pattern; do
		(cd "$top" && find . \( -name .git -o -name build -o -name tmp_check \) \
			-prune -o -type f -name "$pattern" -print)
	done | cut -c3- | sort
}

as_root() {
	if is_root; then "$@"; else sudo "$@"; fi
}

# apt_get ARG...: quiet, asks nothing, restarts no service.
apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
		apt-get -qq -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=300 "$@" >&2
}

# Stops, naming what is missing, unless we can install it.
prepare_apt() {
	have apt-get ||
		die "please install what Debian packages as: $*"
	is_root || have sudo ||
		die "please run as root: apt-get install $*"
	[ -z "${apt_is_updated-}" ] || return 0
	say "some packages are missing; running apt-get update"
	apt_get update || true
	apt_is_updated=yes
}

# install_packages PACKAGE...: a server package installed here makes no cluster.
install_packages() {
	local conf=/etc/postgresql-common/createcluster.d/pg_slotctl.conf status=0

	[ $# -gt 0 ] || return 0
	prepare_apt "$@"
	say "installing with apt-get: $*"
	as_root mkdir -p "${conf%/*}"
	echo 'create_main_cluster = false' | as_root tee "$conf" >/dev/null
	apt_get install -y --no-install-recommends --no-upgrade "$@" || status=$?
	as_root rm -f "$conf"
	[ "$status" = 0 ] || die "could not install: $*"
}

# need PACKAGE:WHAT...: installs each package whose WHAT is missing.  WHAT is a
# command, an absolute path, or a Perl module followed by ".pm".
need() {
	local item what missing=()

	for item; do
		what=${item#*:}
		case $what in
			/*) [ -e "$what" ] ;;
			*.pm) perl "-M${what%.pm}" -e 1 2>/dev/null ;;
			*) have "$what" ;;
		esac || missing+=("${item%%:*}")
	done
	install_packages ${missing[@]+"${missing[@]}"}
}
