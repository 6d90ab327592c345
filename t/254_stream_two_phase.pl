# Earlier starts on two-phase slots, with a transaction prepared on each side of
# the start.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Stream qw(receive);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');
sql($node, <<'SQL');
CREATE TABLE t (id int PRIMARY KEY);
CREATE PUBLICATION p FOR TABLE t;
SELECT pg_create_logical_replication_slot('s', 'test_decoding', false, true);
SELECT pg_create_logical_replication_slot('control', 'pgoutput');
BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'before';
SQL
my $start = now_lsn($node);
sql($node, <<'SQL');
BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'after';
COMMIT PREPARED 'before';
COMMIT PREPARED 'after';
SQL

sub steps
{
	my $stream = receive($node, 's', @_);

	return join ', ', $stream =~ /^((?:PREPARE|COMMIT) \w+ '\w+')/gm;
}

my $prepare = 'PREPARE TRANSACTION';
my $commit = 'COMMIT PREPARED';
is( steps(),
	"$prepare 'before', $prepare 'after', $commit 'before', $commit 'after'",
	'the slot gives each at its prepare');
is( steps(start => $start, earlier => 'rewind'),
	"$prepare 'after', $commit 'before', $commit 'after'",
	'a consumer that resumes is not sent a prepare that it has');
is( steps(options => { 'restart-lsn' => $start }),
	"$prepare 'after', $prepare 'before', $commit 'before', $commit 'after'",
	'one that starts afresh gets that transaction whole at its commit');

SKIP:
{
	skip 'pgoutput has option two_phase from 15 on', 2 if major() < 15;
	my %opt = (
		start => $start,
		earlier => 'rewind',
		options =>
		  { proto_version => 3, publication_names => 'p', two_phase => 'on' }
	);

	sql($node,
		"SELECT pg_create_logical_replication_slot('new', 'pgoutput')");
	my $expected = receive($node, 'control', %opt);
	like($expected, qr/after.*before/s, 'the control has both transactions');
	is(scalar receive($node, 'new', %opt),
		$expected,
		'a slot that the option makes two-phase is so from the start');
}

done_testing();
