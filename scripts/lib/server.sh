# shellcheck shell=bash
#
# Builds the extension and runs it in a private copy of a server.  Nothing is
# installed into the server itself, and no existing cluster is touched.
#
#	find_server; build; stage; start_server 'a_setting = 1'; as_user psql ...
#
# PG_CONFIG names the server, or PG its version.  COPT adds compiler and
# linker flags.  KEEP=1 keeps the temporary directory.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/lib/conda.sh
. "$top/scripts/lib/conda.sh"

# Prints the major version of the system's server: the newest that is
# installed, or else the one that apt offers.
debian_major() {
	local major

	for major in 18 17 16 15 14; do
		if [ -x "/usr/lib/postgresql/$major/bin/postgres" ]; then
			echo "$major"
			return
		fi
	done
	prepare_apt postgresql postgresql-server-dev
	apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p'
}

# Sets pg_config, major and bindir, installing what a build needs.
find_server() {
	if [ -n "${PG-}" ]; then
		pg_config=$(pg_config_of_major "$PG")
	elif [ -n "${PG_CONFIG-}" ]; then
		pg_config=$(command -v "$PG_CONFIG") || die "could not find $PG_CONFIG"
	elif have pg_config && [ -x "$(pg_config --bindir 2>/dev/null)/postgres" ]; then
		pg_config=pg_config
	else
		major=$(debian_major)
		[ -n "$major" ] || die "apt offers no PostgreSQL server: set PG_CONFIG"
		pg_config=/usr/lib/postgresql/$major/bin/pg_config
		need "postgresql-$major:${pg_config%/*}/postgres" \
			"postgresql-server-dev-$major:/usr/include/postgresql/$major/server/postgres.h"
	fi

	bindir=$("$pg_config" --bindir)
	major=$("$pg_config" --version | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
	[ "$major" -ge 14 ] || die "PostgreSQL $major is too old: set PG_CONFIG to 14 or later"
	local packages=(make:make "gcc:${CC:-gcc}" "postgresql-$major:$bindir/postgres"
		"postgresql-server-dev-$major:$("$pg_config" --includedir-server)/postgres.h")
	if [[ $bindir = /usr/lib/postgresql/* ]]; then
		packages+=(libc6-dev:/usr/include/stdio.h libkrb5-dev:/usr/include/gssapi/gssapi.h
			libicu-dev:/usr/include/unicode/ucol.h libssl-dev:/usr/include/openssl/ssl.h)
	fi
	need "${packages[@]}"
	pg_config=$bindir/pg_config
}

# build [GOAL...]: builds incrementally in $build, one directory for each
# server and set of flags.  It holds links to the sources, since a VPATH build
# would pick up the objects of a plain "make".
build() {
	local folder

	build=$top/build/pg$major-$({ "$pg_config"; echo "${CC-} ${COPT-}"; } | cksum | cut -d' ' -f1)
	mkdir -p "$build"
	find "$build" -type l -delete
	ln -s "$top"/{Makefile,pg_slotctl*.{c,sql,control}} "$build"
	for folder in "$top"/src/*/; do
		mkdir -p "$build/${folder#"$top"/}"
		ln -s "$folder"*.[ch] "$build/${folder#"$top"/}"
	done
	make_args=(-s -C "$build" "PG_CONFIG=$pg_config" with_llvm=no autodepend=yes ${CC:+"CC=$CC"})
	! is_conda "$bindir" || conda_make_args "$pg_config" "$build"
	say "building for $("$pg_config" --version)"
	make "${make_args[@]}" -j "$jobs" "$@"
}

# link_entries ROOT DIR: fills DIR under ROOT with links to what the real one
# holds, less any installed copy of this extension.
link_entries() {
	rm -f "$1$2"
	mkdir -p "$1$2"
	find "$2/" -mindepth 1 -maxdepth 1 ! -name 'pg_slotctl*' \
		-exec sh -c 'ln -sf "$@" "$0"' "$1$2" {} +
}

# copy_server NAME: makes a copy of the server under $work/NAME, and installs
# the last build into it.  Names must differ in their first letter.
copy_server() {
	local root=$work/$1 program sharedir

	sharedir=$("$pg_config" --sharedir)
	link_entries "$root" "$bindir"
	link_entries "$root" "$("$pg_config" --pkglibdir)"
	link_entries "$root" "$sharedir"
	link_entries "$root" "$sharedir/extension"
	# These find the rest of the installation from where they really are.
	for program in postgres initdb pg_ctl pg_config; do
		rm "$root$bindir/$program"
		cp "$bindir/$program" "$root$bindir/"
	done
	! is_conda "$bindir" || conda_relocate "$bindir" "$root$bindir" "$work/_${1::1}"
	make "${make_args[@]}" install "DESTDIR=$root"
}

# Makes the temporary directory $work, with a copy of the server that has the
# extension, and puts that first in PATH.  At exit, every server whose data
# directory is under $work is stopped, and $work is removed.
stage() {
	local variable

	work=$(mktemp -d "${TMPDIR:-/tmp}/slotctl.XXXXXX")
	trap clean_up EXIT
	trap 'exit 130' INT TERM HUP
	umask 022
	copy_server install

	mkdir "$work/log"
	give_to_user
	# Nothing in the environment may lead a client to another server.
	for variable in "${!PG@}"; do
		[[ $variable = PG_* ]] || unset "$variable"
	done
	export PATH=$work/install$bindir:$PATH
	cd "$work" || exit
	as_user test -x "$bindir/psql" -a -w "$work" ||
		die "servers cannot run as root, and user nobody cannot reach $bindir or $work"
}

# Copies files or directories of the source tree into $work, where the
# server's user can read them.
copy_to_work() {
	local path

	for path; do
		[ ! -e "$top/$path" ] || cp -R "$top/$path" "$work/"
	done
	give_to_user
}

give_to_user() {
	! is_root || chown -hR nobody "$work"
}

# Runs a command as the user that owns the servers: us, or nobody for root.
as_user() {
	if is_root; then
		setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
			env HOME="$work" USER=nobody LOGNAME=nobody "$@"
	else
		"$@"
	fi
}

# make_cluster DIR [INITDB OPTION...]
make_cluster() {
	as_user initdb --no-sync --auth=trust --encoding=UTF8 --no-locale -D "$@" >/dev/null
}

# start_server [SETTING LINE...]: starts a cluster in $work/data with the
# library preloaded, on a Unix socket only, and points libpq at it.
start_server() {
	make_cluster "$work/data"
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$work'" \
		"port = 5432" "wal_level = logical" "shared_preload_libraries = 'pg_slotctl'" \
		"$@" >>"$work/data/postgresql.conf"
	export PGHOST=$work PGPORT=5432 PGDATABASE=postgres
	as_user pg_ctl -s -w -D "$work/data" -l "$work/log/server.log" start ||
		die "could not start the server: $(cat "$work/log/server.log")"
}

# Keeps the logs in $build/log.
clean_up() {
	local pid_file

	find "$work" -maxdepth 5 -name postmaster.pid -not -path '*/backup/*' |
		while read -r pid_file; do
			as_user pg_ctl -s -m immediate -D "${pid_file%/*}" stop 2>/dev/null || true
		done
	rm -rf "$build/log"
	cp -R "$work/log" "$build/log"
	if [ -n "${KEEP-}" ]; then say "kept $work"; else rm -rf "$work"; fi
}
