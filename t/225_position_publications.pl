# A consumer is told of publications, and of members, that are younger than its
# position, and one that only lags is left in peace.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Stream qw(receive);
use SlotCtl::Test;
use Test::More;

my $node = start_node('main');

sub warnings_at
{
	my (undef, $messages) = attempt(
		$node,
		"SELECT slotctl.create_slot('brief', 'pgoutput', '$_[0]', true);
		 SELECT pg_drop_replication_slot('brief')");

	return $messages if $messages =~ /ERROR/;
	return join "\n", $messages =~ /WARNING:  01000: (.*) after position/g;
}

sub told
{
	my ($publication, %opt) = @_;
	my $slot = delete $opt{slot} // 's';

	return (
		receive(
			$node,
			$slot,
			%opt,
			options =>
			  { proto_version => 1, publication_names => $publication }))[1];
}

sql($node, <<'SQL');
CREATE SCHEMA s;
CREATE TABLE a (id int);
CREATE TABLE "B b" (id int);
CREATE TABLE parted (id int) PARTITION BY LIST (id);
CREATE TABLE attached (id int);
CREATE PUBLICATION p FOR TABLE a, parted;
CREATE PUBLICATION untouched FOR TABLE a;
SELECT pg_create_logical_replication_slot('s', 'pgoutput');
INSERT INTO a VALUES (1);
SQL
is(told('p'), '', 'nothing is younger than a new slot');
sql($node,
	"SELECT pg_create_logical_replication_slot('copying', 'pgoutput')");

# The position lies inside the transaction that adds the table.
my $adder = session($node);
$adder->query('BEGIN; SAVEPOINT s; ALTER PUBLICATION p ADD TABLE "B b"');
my $start = mark($node);
$adder->query('COMMIT');
sql($node,
	'ALTER TABLE parted ATTACH PARTITION attached FOR VALUES IN (1);
	 CREATE TABLE born PARTITION OF parted FOR VALUES IN (2)');
my $members = 'publication "p" got table public."B b", table public.attached';
is(warnings_at($start), $members, 'a new slot names the late members');
is(warnings_at(now_lsn($node)), '', 'but not once they are older');

is(told('p'), '', 'a consumer that goes on where it stopped is not warned');
is(told('p', slot => 'copying'),
	'', 'nor one that starts after a long initial copy');
like(told('p', start => $start, earlier => 'rewind'),
	qr/\Q$members/, 'one that is rewound is');
attempt($node, "SELECT slotctl.seek_slot('s', '$start')");
like(told('p'), qr/\Q$members/, 'and one whose slot was moved back for it');
is(told('untouched', start => $start, earlier => 'rewind'),
	'', 'only of the publications that it names');

sql($node, 'INSERT INTO a VALUES (2); CREATE PUBLICATION young FOR TABLE a');
like(
	told('untouched, YOUNG'),
	qr/publication "young" was created after/,
	'any consumer hears of a publication that is too young');

if (major() >= 15)
{
	my $before = now_lsn($node);

	sql($node, 'ALTER PUBLICATION untouched ADD TABLES IN SCHEMA s');
	is( warnings_at($before),
		'publication "untouched" got schema s',
		'a schema is a member too');
}

done_testing();
