# However START_REPLICATION is written, the slot is rewound to the position that
# the server reads in it, or the command fails and the slot is as it was.
use strict;
use warnings FATAL => 'all';

use List::Util    qw(max min);
use SlotCtl::Fuzz qw(rounds mutate);
use SlotCtl::Replication;
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text);
use Test::More;

seed();
my $node = start_node('main', conf => 'slotctl.on_earlier_start = rewind');
my $session = session($node);
my @marks = map { $session->query('SELECT slotctl.mark()') } 1 .. 3;
my $home = mark($node);

# The name is made of hexadecimal digits, like the LSN.
$session->query(
	"SELECT slotctl.create_slot('abc', 'test_decoding', '$home')");

# Like the server, this keeps the low 32 bits of each half.
sub lsn_in
{
	my ($text) = @_;
	my ($high, $low) = $text =~ m{([[:xdigit:]]+)/([[:xdigit:]]+)};

	return lsn_number(join '/', map { substr "0000000$_", -8 } $high, $low);
}

# Where the slot must be after a command that was accepted.
sub expected
{
	my ($text) = @_;
	my ($option) = $text =~ /"restart-lsn"\s*'\s*(.*?)\s*'/s;
	my $start = lsn_in($text);

	$start = max($start, $option =~ m{/} ? lsn_in($option) : $option)
	  if defined $option;
	return lsn_text(min($start || ~0, lsn_number($home)));
}

sub random_start
{
	my ($one, $other) = (pick(@marks), pick(@marks));

	return pick(
		$one,
		lc $one,
		"\n000000000" . $one =~ s{/}{/00000000}r,
		"$one (\"include-xids\" 'on')",
		qq{$one ("restart-lsn" '$other')},
		qq{0/0 ("skip-empty-xacts", "restart-lsn" ' $one ')},
		qq{0/0 ("restart-lsn" '${\ lsn_number($one)}')});
}

my (@wrong, %outcomes);
for (1 .. rounds(120))
{
	my $is_valid = rand() < 0.3;
	my $text = $is_valid ? random_start() : mutate(random_start());
	my $client = SlotCtl::Replication->new($node);

	utf8::encode($text);
	$client->start_stream(pick('abc', 'ABC', '"abc"'), $text);
	my $started = $client->has_started;

	$client->disconnect;
	await(
		'the walsender has gone',
		sub {
			$session->query(
				"SELECT active OR EXISTS (TABLE pg_stat_replication)
				 FROM pg_replication_slots WHERE slot_name = 'abc'"
			) eq 'f';
		});
	my $position = $session->query(
		"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 'abc';
		 SELECT FROM slotctl.seek_slot('abc', '$home')");

	push @wrong, "$text: $position"
	  if $position ne ($started || $is_valid ? expected($text) : $home);
	$outcomes{
		 !$started           ? 'refused'
		: $position eq $home ? 'left'
		:                      'rewound'
	}++;
}
is(join("\n", @wrong), '', 'the slot is where the command says');
cmp_ok($outcomes{$_}, '>', 10, "many were $_") for qw(refused rewound);

done_testing();
