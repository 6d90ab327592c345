# shellcheck shell=bash
#
# A server that checks itself: built from Debian's source, with assertions and
# with the annotations that let valgrind see inside memory contexts.

# shellcheck source=scripts/lib/suite.sh
. "$(dirname "${BASH_SOURCE[0]}")/suite.sh"

# shellcheck disable=SC2016
debian_archives() {
	apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
		'Origin: Debian' 'Identifier: Packages' | sort -u
}

# fetch_source MAJOR DIR: unpacks the source into DIR/source.  apt gets a list of
# archives and a state of its own, so the system's configuration stays as it is.
fetch_source() (
	local options=(-qq -o "Dir::Etc::SourceList=$2/sources.list" -o "Dir::Etc::SourceParts=$2/none"
		-o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/cache" -o "APT::Sandbox::User=$(id -un)")

	[ -n "$(debian_archives)" ] || prepare_apt "the source of postgresql-$1"
	mkdir -p "$2"/{none,lists/partial,cache,source}
	cd "$2" || exit
	debian_archives >sources.list
	[ -s sources.list ] || die "apt knows no Debian archive: set PG_CONFIG to a server with assertions"
	say "fetching Debian's source of PostgreSQL $1"
	apt-get "${options[@]}" update
	# A release of Debian has one major; the newest is in unstable.
	if [ -z "$(apt-cache "${options[@]:1}" showsrc "postgresql-$1" 2>/dev/null)" ]; then
		debian_archives | awk '$3 !~ /-/ { $3 = "sid"; print }' >sources.list
		apt-get "${options[@]}" update
	fi
	# A mirror may list a version whose source it does not have.
	for version in $(apt-cache "${options[@]:1}" showsrc "postgresql-$1" | sed -n 's/^Version: //p' | sort -ruV); do
		! apt-get "${options[@]}" source --download-only "postgresql-$1=$version" || break
	done
	tar -xf "postgresql-$1"_*.orig.tar.bz2 -C source --strip-components=1 ||
		die "could not fetch the source: set PG_CONFIG to a server with assertions"
)

# build_server MAJOR PREFIX
build_server() {
	local dir=$2.build

	need make:make gcc:gcc bison:bison flex:flex bzip2:bzip2 pkgconf:pkg-config perl:prove \
		libipc-run-perl:IPC::Run.pm valgrind:/usr/include/valgrind/memcheck.h \
		zlib1g-dev:/usr/include/zlib.h liblz4-dev:/usr/include/lz4.h libzstd-dev:/usr/include/zstd.h
	rm -rf "$dir" "$2"
	fetch_source "$1" "$dir"
	say "building it with assertions into $2, which takes some minutes; the log is $dir/log"
	(
		cd "$dir/source" &&
			./configure --prefix="$2" --enable-cassert --enable-debug --enable-tap-tests \
				--without-icu --without-readline --with-lz4 --with-zstd \
				CFLAGS=-Og CPPFLAGS=-DUSE_VALGRIND &&
			make -j "$jobs" world-bin && make install-world-bin &&
			cp src/tools/valgrind.supp "$2/"
	) >"$dir/log" 2>&1 || die "could not build the server: see $dir/log"
	rm -rf "$dir"
}

# Like find_server.  Unless PG_CONFIG names a server, builds one, once.
find_checked_server() {
	local prefix

	if [ -z "${PG_CONFIG-}" ]; then
		major=${PG:-$(debian_major)}
		prefix=$server_cache/checked$major
		[ -e "$prefix/valgrind.supp" ] || build_server "$major" "$prefix"
		export PG_CONFIG=$prefix/bin/pg_config
	fi
	unset PG
	find_server
	[[ $("$pg_config" --configure) = *--enable-cassert* ]] ||
		die "$pg_config is of a server without assertions"
}
