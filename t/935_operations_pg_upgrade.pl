# pg_upgrade, as docs/operations.md describes it and with the first step forgotten.
# SLOTCTL_OLDER_MAJOR names the installation to upgrade from; the default is the one under test.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_sql);
use SlotCtl::Test;
use Test::More;

my ($disable, $enable) = doc_sql('docs/operations.md', 'pg_upgrade');
my ($bindir) = run_command([ 'pg_config', '--bindir' ]);
my $old = start_node('old', install => $ENV{SLOTCTL_OLDER_MAJOR});
my ($old_bindir) =
  run_command([ $old->installed_command('pg_config'), '--bindir' ]);
my $checksums = sql($old, 'SHOW data_checksums') eq 'on';

# Returns the new node, or nothing and what pg_upgrade said.
sub upgrade
{
	my ($name) = @_;
	my $new = init_node(
		$name,
		initdb => [
			'--wal-segsize=1',
			major() >= 18 && !$checksums ? '--no-data-checksums' : ()
		]);
	my $output;

	$old->stop;
	my $succeeded = IPC::Run::run(
		[
			'pg_upgrade', major() >= 15 ? '--no-sync' : (),
			'--old-bindir' => $old_bindir,
			'--new-bindir' => $bindir,
			'--old-datadir' => $old->data_dir,
			'--new-datadir' => $new->data_dir,
			'--old-port' => $old->port,
			'--new-port' => $new->port,
			'--socketdir' => $new->host
		],
		'>&' => \$output,
		init =>
		  sub { chdir $new->basedir or die "could not change directory: $!" }
	);
	note $output;
	$new->start if $succeeded;
	return ($succeeded ? $new : undef, $output);
}

sub has_new_history
{
	my ($new, $name) = @_;

	wait_for_history($new);
	my $start = sql($new, 'SELECT now()');
	sql($new,
		"INSERT INTO t SELECT max(id) + 1 FROM t;
		 SELECT pg_create_logical_replication_slot_lsn('s', 'test_decoding', false, slotctl.lsn_at('$start'))"
	);
	is(peek($new, 's'), 'table public.t: INSERT: id[integer]:2', $name);
	is( sql($new, "SELECT op, new_row FROM slotctl.change_log"),
		'insert|{"id": 2}',
		'change_log has only what came after');
	is( sql($new,
			'SELECT bool_and(m.system_identifier = c.system_identifier)
			 FROM slotctl.txn_lsn_time m, pg_control_system() c'),
		't',
		'no mark of the old cluster is left');
	like(sql($new, "SELECT pg_get_viewdef('recent')"),
		qr/slotctl\.changes/, "a user's view has come along");
	sql($new, 'DROP EXTENSION pg_slotctl CASCADE');
	is(sql($new, 'SELECT slot_name FROM pg_replication_slots'),
		's', 'the keeper still goes with the extension');
	return $new->stop;
}

sql($old, 'CREATE TABLE t (id int); INSERT INTO t VALUES (1)');
mark($old);
sql($old,
	"CREATE VIEW recent AS SELECT op, new_row FROM slotctl.changes(now() - interval '1 s')"
);

my ($new, $output) = upgrade('forgetful');
if ($old->pg_version->major >= 17)
{
	ok(!$new, 'pg_upgrade refuses a cluster with a keeper');
	like($output, qr/logical replication slots/, 'because of that slot');
}
else
{
	ok($new, 'pg_upgrade leaves the keeper behind') or die $output;
	has_new_history($new, 'and history starts by itself');
}

$old->start;
sql($old, $disable);
($new, $output) = upgrade('new');
ok($new, 'pg_upgrade works with history disabled') or die $output;
is(sql($new, 'SELECT state FROM slotctl.history'), 'off', 'which lasts');
sql($new, $enable);
has_new_history($new, 'until it is enabled');

done_testing();
