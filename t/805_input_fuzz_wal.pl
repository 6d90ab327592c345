# Whatever reads damaged, cut-off or missing WAL gives an error, or the same
# answer as before: never a crash, and never a part of the answer.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Fuzz qw(rounds sqlstate);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main', conf => 'log_statement = none');
my $session = session($node);
my $page = 8192;

# History moves past a segment that it finds missing, but this slot does not.
$session->query(
	"SELECT pg_create_logical_replication_slot('holder', 'test_decoding')");
$session->query(
	"CREATE TABLE t (id int PRIMARY KEY, v text);
	 ALTER TABLE t ALTER v SET STORAGE EXTERNAL; CHECKPOINT;
	 SELECT pg_switch_wal()");
my $start = mark($node);

# Two segments, which recovery will not need, and how much of each is used.
my (%used, $time);
for my $segment (0, 1)
{
	for my $id (map { 10 * $segment + $_ } 1 .. 6)
	{
		$session->query(
			"INSERT INTO t VALUES ($id, repeat('x', @{[ pick(10, 3000, 20000) ]}));
			 UPDATE t SET id = -id WHERE id = $id");
	}
	$time = $session->query('SELECT now()');
	$session->query(
		"DELETE FROM t WHERE id % 2 = 0; ALTER TABLE t ADD c$segment int");
	my ($name, $offset) = split /\|/,
	  $session->query(
		'SELECT * FROM pg_walfile_name_offset(pg_switch_wal())');
	$used{ $node->data_dir . "/pg_wal/$name" } = $offset;
}
$session->query('CHECKPOINT');
my $end = mark($node);

my $digest = "SELECT md5(string_agg(r::text, '')) FROM";
my %calls = (
	decode => "$digest slotctl.decode('$start', '$end') r",
	changes => "$digest slotctl.changes('$start', '$end') r",
	lsn_at => "SELECT slotctl.lsn_at('$time')",
	time_at => "SELECT slotctl.time_at('$start')",
	consistent_point => "SELECT slotctl.consistent_point('$start')",
	create_slot =>
	  "SELECT lsn FROM slotctl.create_slot('s', 'test_decoding', '$time')");
my $drop_slot = "SELECT pg_drop_replication_slot(slot_name)
	FROM pg_replication_slots WHERE slot_name = 's'";

my %expected = map { $_ => $session->query($calls{$_}) } keys %calls;
$session->query($drop_slot);

# Each takes a segment's bytes and an offset, and returns the new bytes.
sub overwrite
{
	my ($bytes, $at, $new) = @_;

	substr $bytes, $at, length $new, $new;
	return $bytes;
}
my %damage = (
	'one bit' => sub {
		overwrite(@_, substr($_[0], $_[1], 1) ^ chr 1 << rand 8);
	},
	'random bytes' => sub {
		overwrite(@_, pack 'C*', map { rand 256 } 0 .. rand 200);
	},
	'page header' => sub {
		overwrite(
			$_[0],
			$_[1] - $_[1] % $page + pick(0, 2, 4, 8, 16, 17, 19),
			chr pick(0, 1, 8, 255));
	},
	'zeroed page' =>
	  sub { overwrite($_[0], $_[1] - $_[1] % $page, "\0" x $page) },
	'misplaced page' => sub {
		overwrite($_[0], $_[1] - $_[1] % $page, substr $_[0], $page, $page);
	},
	'zeroed tail' => sub { overwrite(@_, "\0" x (length($_[0]) - $_[1])) },
	'cut off' => sub { substr $_[0], 0, $_[1] },
	'missing' => sub { undef });

sub replace_file
{
	my ($path, $bytes) = @_;

	unlink $path;
	append_to_file($path, $bytes) if defined $bytes;
	return;
}

for my $kind (sort keys %damage)
{
	my @wrong;
	my $errors = 0;

	for (1 .. rounds(5))
	{
		my $path = pick(sort keys %used);
		my $intact = slurp_file($path);
		my $at = int rand $used{$path};

		replace_file($path, $damage{$kind}->($intact, $at));
		for my $call (sort keys %calls)
		{
			my ($got, $messages) = $session->attempt($calls{$call});
			my $outcome = sqlstate($messages);

			$errors++ if $outcome ne 'ok';
			push @wrong, "$call with damage at $at of $path: $got $messages"
			  if $outcome eq 'ok'
			  ? $got ne $expected{$call}
			  : $outcome !~ /^(?:XX001|55000)$/;
		}
		replace_file($path, $intact);
		$session->query($drop_slot);
	}
	is($wrong[0], undef, "$kind: an error or the right answer");
	note "$kind: $errors errors";
	ok($errors, "$kind: noticed") if $kind =~ /zeroed|cut|missing|random/;
}

is($session->query($calls{changes}),
	$expected{changes}, 'restored WAL is read again');
is(slot_names($node), 'holder', 'no other slot is left');

done_testing();
