# A query of changes that cannot find what it asks for says so, and so does an
# undo whose end is probably not what was meant.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $node = start_node('main', conf => 'wal_keep_size = 64MB');
my $session = session($node);
my $count = 'SELECT count(*) FROM slotctl.change_log WHERE';

$session->query(<<'SQL');
CREATE TABLE "Invoice" (id int PRIMARY KEY);
CREATE TABLE p (id int) PARTITION BY LIST (id);
CREATE TABLE p1 PARTITION OF p DEFAULT;
CREATE TABLE quiet (id int);
CREATE TABLE was (id int);
SQL
my $start = mark($node);
my $xid = $session->query('INSERT INTO "Invoice" VALUES (1) RETURNING xmin');
$session->query(
	'INSERT INTO p VALUES (1); INSERT INTO was VALUES (1); DROP TABLE was');
my ($lsn, $time) = split /\|/,
  $session->query(
	"SELECT commit_lsn, commit_time FROM slotctl.change_log WHERE xid = $xid"
  );

warns_with($node, "$count $_->[0]", @$_[ 1, 2 ], $_->[0])
  for (
	[ "op = 'INSERT'", '22023', qr/never 'INSERT'.*'insert'/s ],
	[ "op IN ('insert', 'drop')", '22023', qr/never 'drop'/ ],
	[ "table_name = 'p'", '42809', qr/partitioned/ ],
	[ "table_name = 'invoice'", '42P01', qr/table_name = 'Invoice'/ ],
	[
		q{table_name = 'public."Invoice"'},
		'42P01',
		qr/table_name = 'Invoice'/
	],
	[ "schema_name = 'Public'", '3F000', qr/'Public'/ ]);

is((attempt($node, "$count $_"))[1], '', "no warning for $_")
  for "table_name = 'p' AND op = 'ddl'", "table_name = 'was'",
  "table_name = 'quiet' AND op = 'insert'", "xid = $xid",
  "commit_time <= '$time'";

fails_with(
	$node,
	qq{SELECT slotctl.flashback('$start', tables => '{"Invoice"}')},
	'42P01',
	qr/tables => ARRAY\['public\."Invoice"'\]/,
	'a name that has lost its quotes is shown as it must be typed');
is( sql($node,
		qq{SELECT count(*) FROM slotctl.changes('$start', tables => ARRAY['public."Invoice"'])}
	),
	1,
	'which works');

my $undo = "SELECT count(*) FROM slotctl.undo";
my $invoices = q{tables => ARRAY['"Invoice"']};
warns_with(
	$node,
	"$undo(timestamptz '$time', now() + interval '2 hours', $invoices)",
	'01000',
	qr/in the future.*time zone/s,
	'an undo warns of an end in the future');
warns_with(
	$node,
	"$undo(timestamptz '$time', timestamptz '$time', $invoices)",
	'01000',
	qr/transaction $xid commits exactly at end_at/,
	"and of an end at a commit's time");
my $messages =
  (attempt($node, "$undo(pg_lsn '$start', pg_lsn '$lsn', $invoices)"))[1];
like($messages, qr/transaction $xid commits exactly at end_at/, 'or its LSN');
like(
	sql($node,
		"SELECT slotctl.undo('$start', '"
		  . hinted($messages)
		  . "', $invoices)"),
	qr/DELETE FROM/,
	'the end that the hint gives includes that commit');
is((attempt($node, "$undo(timestamptz '$time', $_, $invoices)"))[1],
	'', "no warning for an end of $_")
  for 'now()', "timestamptz 'infinity'";

set_config($node, 'slotctl.history_retention' => "'0s'");
await(
	'the window has passed the first commit',
	sub {
		$session->query('INSERT INTO p VALUES (2); SELECT slotctl.mark()');
		$session->query("SELECT oldest_time > '$time' FROM slotctl.history")
		  eq 't';
	});
warns_with(
	$node, "$count $_", '55000',
	qr/as far back|before change_log starts/,
	"$_ is before the window"
) for "xid = $xid", "commit_time <= '$time'", "commit_lsn <= '$lsn'";

restart_with($node, "shared_preload_libraries = ''");
like(
	sql($node, 'SELECT detail FROM slotctl.history'),
	qr/restart removes old WAL.*wal_keep_size/,
	'the advice to restart comes with what that costs');

done_testing();
