# A dump has the extension and none of its state.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
my $dump = $node->backup_dir . '/dump';

sub has_own_history
{
	my ($db, $since, $name) = @_;

	wait_for_history($node, db => $db);
	my $start = now_lsn($node);

	return is(
		sql($node,
			"SELECT min(create_lsn) > '$since' FROM slotctl.txn_lsn_time;
			 INSERT INTO t SELECT max(id) + 1 FROM t;
			 SELECT FROM slotctl.create_slot('s', 'test_decoding', '$start', temporary => true);
			 SELECT data FROM slotctl.get_changes('s', NULL, NULL) WHERE data LIKE 'table %';
			 SELECT FROM pg_drop_replication_slot('s')",
			db => $db),
		"t\ntable public.t: INSERT: id[integer]:2",
		$name);
}

sql($node, <<'SQL');
CREATE TABLE t (id int);
INSERT INTO t VALUES (1);
CREATE ROLE reader LOGIN;
GRANT SELECT ON t TO reader;
SQL
mark($node);

my ($text, $errors) =
  run_command([ 'pg_dump', '-U', 'reader', $node->connstr('postgres') ]);
is($errors, '', 'a role that can read the tables can dump');
like($text, qr/^CREATE EXTENSION .*pg_slotctl/m,
	'the dump has the extension');
unlike(
	$text,
	qr/txn_lsn_time|carried_slots|history_disabled|change_log|EVENT TRIGGER|FUNCTION/,
	'and nothing that belongs to it');

sql($node, 'SELECT slotctl.disable_history()');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ],
	'dump with history disabled');
sql($node, 'CREATE DATABASE restored');

for my $option ('--jobs=2', '--clean', '--clean --single-transaction')
{
	my $before = now_lsn($node);

	$node->command_ok(
		[
			qw(pg_restore --exit-on-error -d restored),
			split(' ', $option), $dump
		],
		"pg_restore $option");
	has_own_history('restored', $before, 'history starts anew');
}

my $before = now_lsn($node);
sql($node, 'DELETE FROM t WHERE id > 1', db => 'restored');
sql($node, 'CREATE DATABASE copied TEMPLATE restored');
has_own_history('copied', $before, 'as it does in a copy of a template');

done_testing();
