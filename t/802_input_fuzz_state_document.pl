# A damaged state document is refused whole, or gives slots that are where the
# result says and can be read.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use SlotCtl::Fuzz qw(rounds mutate literal sqlstate);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main', conf => 'log_statement = none');
my $session = session($node);
my $json = JSON::PP->new->canonical->allow_nonref;
my $users_slots = "FROM pg_replication_slots WHERE plugin <> 'pg_slotctl'";
my $drop_slots = "SELECT pg_drop_replication_slot(slot_name) $users_slots";

$session->query(
	"CREATE TABLE t (id int);
	 SELECT pg_create_logical_replication_slot('one', 'test_decoding');
	 SELECT pg_create_logical_replication_slot('two', 'test_decoding', false, true);
	 INSERT INTO t VALUES (1)");
my $document = $session->query('SELECT slotctl.export_slots()');
$session->query($drop_slots);

my @odd_values = (
	undef, \1, \0, 0, 1, 2, -1, 1.5, 4_294_967_295, 4_294_967_296, 1e300, '',
	qw(1 0/0 0/1 FFFFFFFF/FFFFFFFF ../x one pg_slotctl pg_slotctl_keeper_1),
	'x' x 63, 'x' x 64, [], {}, [ [] ], [ {} ], [undef]);

# References to all values under a reference to one.
sub places
{
	my ($place) = @_;
	my $value = $$place;

	return $place, map { places(\$value->{$_}) } sort keys %$value
	  if ref $value eq 'HASH';
	return $place, map { places(\$_) } @$value if ref $value eq 'ARRAY';
	return $place;
}

sub damaged_document
{
	return mutate($document) if rand() < 0.2;
	my $root = $json->decode($document);
	my @places = places(\$root);
	my $place = pick(@places);
	my $old = $$place;

	$$place = pick(
		(map { pick(@odd_values) } 1 .. 3),
		$json->decode($json->encode(${ pick(@places) })),
		ref $old eq 'ARRAY'            ? [ @$old, @$old ] : [$old],
		(ref $old or not defined $old) ? () : (mutate($old), mutate($old)));
	return $json->encode($root);
}

my (%outcomes, @wrong);
for (1 .. rounds(300))
{
	my $input = literal(damaged_document());
	my ($made, $messages) = $session->attempt(
		"SELECT slot_name, lsn FROM slotctl.import_slots($input)
		 WHERE action <> 'refused' ORDER BY 1");
	my $outcome = sqlstate($messages);
	my $slots = $session->query(
		"SELECT slot_name, confirmed_flush_lsn $users_slots ORDER BY 1");

	$outcomes{$outcome}++;
	push @wrong, "$input: $messages result: $made; slots: $slots"
	  if $outcome !~ /^(?:ok|22...|0A000|55000)$/
	  or $slots ne $made;
	$session->query(
		"SELECT pg_logical_slot_peek_changes(slot_name, NULL, NULL)
		 $users_slots AND plugin = 'test_decoding'; $drop_slots") if $slots ne '';
}
note explain \%outcomes;
is($wrong[0], undef, 'each document is refused, or does what is reported');
ok($outcomes{$_}, "some ended with $_") for qw(ok 22023);

# The slots' position is in the future, so none is made.
my $with_slots = sub {
	return
	  "SELECT count(*) FROM slotctl.import_slots(jsonb_set('$document', '{slots}',
		(SELECT jsonb_agg(jsonb_build_object('slot_name', 's' || i, 'plugin', 'test_decoding',
			'confirmed_flush_lsn', 'FF/0')) FROM generate_series(1, $_[0]) i)))";
};
is( sql($node,
		'SET client_min_messages = error; SET log_min_messages = error;'
		  . $with_slots->(10_000)),
	10_000,
	'10000 slots are accepted');
fails_with(
	$node, $with_slots->(10_001), '22023',
	qr/at most 10000/,
	'10001 are refused');
fails_with(
	$node,
	"SELECT slotctl.import_slots(jsonb_set('$document', '{timeline}', '1e131071'))",
	'22023',
	qr/"timeline"/,
	'a huge number is refused');

done_testing();
