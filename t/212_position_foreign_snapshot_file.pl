# An ordinary slot that was made while DDL ran starts from any snapshot file on
# its way, and then writes files without that DDL.  A slot that we place at one
# of those must not lose the column.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

my $row = "table public.t: INSERT: a[integer]:1 b[text]:'x'";

for my $writer ('a range', 'a placed slot', 'an ordinary slot')
{
	my $node =
	  start_node($writer =~ tr/ /_/r, conf => 'slotctl.mark_interval = 1h');
	my ($altering, $older, $younger, $reader, $creator, $other) =
	  map { session($node) } 1 .. 6;

	sql($node, 'CREATE TABLE t (a int)');
	sql($node,
		"SELECT pg_create_logical_replication_slot('slow', 'test_decoding')");
	my $start = mark($node);

	$other->query('BEGIN; CREATE TABLE other ()');
	mark($node);
	$altering->query('BEGIN; ALTER TABLE t ADD b text;'
		  . "COMMENT ON TABLE t IS 'c'; ALTER TABLE t ALTER a SET STATISTICS 5;"
		  x 300);
	$creator->start(
		"SELECT pg_create_logical_replication_slot('plain', 'test_decoding')"
	);
	wait_until($node,
		"SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
	);
	my $between = now_lsn($node);
	$other->query('COMMIT');
	$older->query('BEGIN; SELECT pg_current_xact_id()');
	my $early = mark($node);
	$younger->query('BEGIN; SELECT pg_current_xact_id()');
	mark($node);
	$altering->query('COMMIT');
	$reader->query("BEGIN; INSERT INTO t VALUES (1, 'x')");
	$older->query('COMMIT');
	my $late = mark($node);
	$_->query('COMMIT') for $younger, $reader;
	$creator->finish;

	sql($node, "SELECT count(*) FROM slotctl.changes('$start')")
	  if $writer eq 'a range';
	sql($node,
		"SELECT count(*) FROM pg_logical_slot_get_changes('slow', '$between', NULL)"
	) if $writer eq 'an ordinary slot';
	sql($node,
		"SELECT slotctl.create_slot('early', 'test_decoding', '$early')")
	  if $writer eq 'a placed slot';
	peek($node, 'plain');
	sql($node,
		"SELECT slotctl.create_slot('late', 'test_decoding', '$late')");
	is(peek($node, 'late'), $row, "first file written by $writer");
	$node->stop;
}

done_testing();
