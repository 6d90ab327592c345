# A range reports BEGIN at the transaction's first record, as a slot does,
# whatever kind of record that is.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Control qw(same_stream);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', preload => 0, conf => 'wal_log_hints = on');

sql($node,
	'CREATE TABLE t (id int); CREATE TABLE unhinted AS SELECT 1;
	 CREATE TABLE listed (a int[]); CREATE INDEX pending ON listed USING gin (a)'
);
my $start = sql($node,
	"SELECT lsn FROM pg_create_logical_replication_slot('control', 'test_decoding')"
);
sql($node, "INSERT INTO listed VALUES ('{1}'); CHECKPOINT");

for my $first_record (
	'SELECT * FROM unhinted',
	"SELECT pg_create_restore_point('p')",
	'SELECT pg_switch_wal()',
	"SELECT gin_clean_pending_list('pending')",
	'LOCK t',
	"SELECT pg_logical_emit_message(false, 'p', 'm')",
	major() >= 16 ? 'SELECT pg_log_standby_snapshot()' : ())
{
	sql($node,
		"BEGIN; SELECT pg_current_xact_id(); $first_record; INSERT INTO t VALUES (1); COMMIT"
	);
}

same_stream(
	sql($node, "SELECT * FROM slotctl.decode('$start')"),
	sql($node,
		"SELECT * FROM pg_logical_slot_peek_changes('control', NULL, NULL)"),
	'decode equals the slot in every column');

done_testing();
