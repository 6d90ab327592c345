# shellcheck shell=bash
#
# Servers from conda-forge, for the majors that the system does not package.

if is_root; then
	server_cache=${SERVER_CACHE:-/var/cache/pg_slotctl}
else
	server_cache=${SERVER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pg_slotctl}
fi

# Prints the pg_config of a major version, or of a release such as 17.0: the
# system's, or else one from conda-forge, which is installed if need be.
pg_config_of_major() {
	local system=/usr/lib/postgresql/$1/bin prefix=$server_cache/pg$1

	if [ -x "$system/postgres" ]; then
		echo "$system/pg_config"
		return
	fi
	if [ ! -x "$prefix/bin/postgres" ]; then
		have micromamba ||
			die "PostgreSQL $1 is not installed: install it or micromamba, or set PG_CONFIG"
		say "installing PostgreSQL $1 from conda-forge into $prefix"
		micromamba create -q -y -p "$prefix" --override-channels -c conda-forge \
			"postgresql=$1.*" >&2 || die "could not install PostgreSQL $1"
	fi
	echo "$prefix/bin/pg_config"
}

is_conda() { [ -d "$1/../conda-meta" ]; }

# conda_relocate BINDIR STAGED_BINDIR LINK: a conda program has its prefix
# written into it, and a copy still looks there.  Overwrite the prefix in the
# copies with LINK, padded to the same length, which leads to the staged tree.
conda_relocate() {
	local prefix=${1%/bin} link=$3

	[ ${#link} -le ${#prefix} ] || die "$link is too long to stand for $prefix: set a shorter TMPDIR"
	while [ ${#link} -lt ${#prefix} ]; do link+=_; done
	ln -s "${2%/bin}" "$link"
	find "$2" -type f -exec env FROM="$prefix" TO="$link" \
		perl -0777 -pi -e 's/\Q$ENV{FROM}/$ENV{TO}/g' {} +
}

# conda_make_args PG_CONFIG DIR: adds to make_args what the system's compiler
# needs to build against a conda server.  Writes a header into DIR.
conda_make_args() {
	local cflags

	cflags=$("$1" --cflags)
	mkdir -p "$2/include"
	[ -e "$2/include/xlocale.h" ] || echo '#include <locale.h>' >"$2/include/xlocale.h"
	make_args+=("CC=${CC:-gcc}"
		"CFLAGS=${cflags//-Wmissing-variable-declarations/} -g -idirafter $2/include ${COPT-}")
}
