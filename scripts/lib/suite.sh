# shellcheck shell=bash
#
# Runs pg_regress and TAP files against the server that "stage" made.

# shellcheck source=scripts/lib/server.sh
. "$(dirname "${BASH_SOURCE[0]}")/server.sh"

pgxs_tests() { echo "$(dirname "$("$pg_config" --pgxs)")/../test"; }

# Prints the directory of PostgreSQL's Perl test modules.  A server that was
# built without them borrows those of a packaged one.
perl_modules() {
	local dir

	for dir in ${PG_PERL_MODULES-} "$(pgxs_tests)/perl" \
		/usr/lib/postgresql/*/lib/pgxs/src/test/perl; do
		if [ -e "$dir/PostgreSQL/Test/Cluster.pm" ]; then
			echo "$dir"
			return
		fi
	done
	die "could not find PostgreSQL::Test::Cluster: set PG_PERL_MODULES to src/test/perl of PostgreSQL 15 or later"
}

# run_regress NAME...: shows the differences, and keeps the output in the logs.
run_regress() (
	copy_to_work sql expected
	start_server "fsync = off" "autovacuum = off" "max_prepared_transactions = 10" \
		"max_replication_slots = 20" "max_worker_processes = 16" \
		${SLOTCTL_DECODERS:+"slotctl.max_parallel_decoders = $SLOTCTL_DECODERS"}
	status=0
	as_user "$(pgxs_tests)/regress/pg_regress" --bindir= --outputdir=log \
		--dbname=contrib_regression --load-extension=pg_slotctl "$@" || status=$?
	[ ! -s log/regression.diffs ] || head -n 300 log/regression.diffs
	as_user pg_ctl -s -m fast -D "$work/data" stop || status=$?
	return "$status"
)

# with_tap_directories [VARIABLE=VALUE...] COMMAND...: runs a command as the
# servers' user, with the directories that PostgreSQL's Perl modules expect.
with_tap_directories() {
	as_user mkdir tmp_check
	ln -s ../log tmp_check/log
	as_user env TESTDIR="$work" TESTDATADIR="$work/tmp_check" TESTLOGDIR="$work/log" \
		PG_REGRESS="$(pgxs_tests)/regress/pg_regress" "$@"
}

# run_tap FILE...: the files are relative to the source tree, and run in
# parallel.  Fails if no test ran.
run_tap() {
	local modules

	need perl:prove libipc-run-perl:IPC::Run.pm
	modules=$(perl_modules) || return
	copy_to_work t docs demo README.md
	make_cluster "$work/template" --wal-segsize=1 || return
	with_tap_directories SLOTCTL_TEMPLATE="$work/template" \
		prove -I "$modules" -I t/lib -j "$jobs" --timer ${VERBOSE:+-v} "$@" |
		tee log/prove.out || return
	grep -q '^Result: PASS' log/prove.out
}
