# A primary crashes amid overlapping transactions and DDL; nothing is lost.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use SlotCtl::Control qw(same_stream);
use SlotCtl::Wal     qw(lsn_number commits);
use SlotCtl::Workload;
use Test::More;

seed();
my ($old, $new) = start_pair('drill', conf => 'wal_keep_size = 128MB');
my $workload = SlotCtl::Workload->new($old);
my $start = make_slot($old, 'control');
my $read = "pg_logical_slot_peek_changes('%s', NULL, NULL)";

sql($old, "SELECT pg_replication_slot_advance('cdc', '$start')");
$workload->run(60);
sql($old,
	"SELECT slotctl.create_slot('streamed', 'test_decoding', '$start')");
for (1 .. 4)
{
	$workload->run(30);
	consume($old, $_) for qw(cdc streamed);
}
mark($old);
my $published = position_of($old, 'cdc');
$workload->run(30);
sql($old, "SELECT slotctl.create_slot('young', 'test_decoding', now())");
wait_for_sync($old, $new, 'young');
$workload->run(30);
consume($old, 'cdc');
$workload->run(30);

my %confirmed = map { $_ => position_of($old, $_) } qw(cdc streamed young);
my @control = split /\n/, sql($old, sprintf "SELECT * FROM $read", 'control');
my %commit = map { $_->{xid} => $_->{lsn} } commits($old, $start);

sub control_from
{
	my $from = lsn_number(shift);

	return join "\n", grep { $commit{ (split /\|/)[1] } >= $from } @control;
}

# This client is connected before the promotion and reads as soon as it can.
my $eager = session($new);
$eager->query('SELECT 1');
catch_up($old, $new);
$old->stop('immediate');
sql($new, 'SELECT pg_promote(wait => false)');
$eager->query(
	'DO $$BEGIN WHILE pg_is_in_recovery() LOOP PERFORM pg_sleep(0.001); END LOOP; END$$'
);
same_stream(
	$eager->query("SELECT * FROM slotctl.peek_changes('young', NULL, NULL)"),
	control_from($confirmed{young}),
	'a young slot is whole at the instant of promotion');

mark($new);
my $position = position_of($new, 'cdc');
ok( lsn_number($position) >= lsn_number($published)
	  && lsn_number($position) <= lsn_number($confirmed{cdc}),
	'duplicates go back no further than the last mark');
isnt(control_from($position), '', 'there is something to lose');
same_stream(sql($new, sprintf "SELECT * FROM $read", 'cdc'),
	control_from($position), 'SQL gets all from there');

my $expected =
  control_from(position_of($new, 'streamed')) =~ s/^.*?\|.*?\|//mgr;
same_stream(
	$new->pg_recvlogical_upto(
		'postgres', 'streamed',
		sql($new, 'SELECT pg_current_wal_flush_lsn()'),
		$PostgreSQL::Test::Utils::timeout_default) =~ s/\n\z//r,
	$expected,
	'and so does pg_recvlogical');
wait_until_inactive($new, 'streamed');

insert($new, 1);
sql($new, 'VACUUM FREEZE pg_attribute, pg_class; CHECKPOINT');
my $whole = sql($new, sprintf "SELECT * FROM $read", 'control');
same_stream(
	$whole =~ s/\n[^\n]*BEGIN[^\n]*\n[^\n]*public\.t: .*//sr,
	join("\n", @control),
	'a slot that was never read is whole');
is(ids($whole), '1', 'and goes on with the new timeline');
sql($new,
	"SELECT pg_drop_replication_slot(slot_name) FROM slotctl.slots;
	 VACUUM FREEZE pg_attribute, pg_class; CHECKPOINT");
same_stream(sql($new, "SELECT * FROM slotctl.decode('$start')"),
	$whole, 'history alone gives a range across the promotion');
sql($new, "SELECT slotctl.create_slot('past', 'test_decoding', '$start')");
same_stream(sql($new, sprintf "SELECT * FROM $read", 'past'),
	$whole, 'and a slot');

done_testing();
