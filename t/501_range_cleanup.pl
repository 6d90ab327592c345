# However a range read ends, it leaves no slot, worker or file; and its memory
# does not grow with the range.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Process qw(has_proc kilobytes);
use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main', conf => '
	shared_buffers = 1MB
	work_mem = 64kB
	logical_decoding_work_mem = 64kB
	slotctl.mark_distance = 1MB');
my $decoders =
  "FROM pg_stat_activity WHERE backend_type = 'pg_slotctl decoder'";

# Rows that are small in WAL and 64kB each once decoded: 64MB in all, and one
# transaction that is large enough to spill.
sql($node, 'CREATE TABLE t (filler text)');
my $start = now_lsn($node);
sql($node,
	"INSERT INTO t SELECT repeat('x', 65536) FROM generate_series(1, 10)");
my $early = now_lsn($node);
sql($node,
	"INSERT INTO t SELECT repeat('x', 65536) FROM generate_series(1, 500);"
	  . "INSERT INTO t SELECT repeat('x', 65536) FROM generate_series(1, 10);"
	  x 50);

# A process can leave pg_stat_activity before it has dropped its slot and files.
sub leaves_nothing
{
	my ($name) = @_;

	wait_until($node, "SELECT count(*) = 0 $decoders");
	await(sub { "$name leaves no " . leftovers($node) },
		sub { leftovers($node) eq '' });
	return pass("$name leaves nothing");
}

SKIP:
{
	skip 'no /proc to read memory use from', 1 unless has_proc();
	my $reader = session($node);

	$reader->query("SELECT count(*) FROM slotctl.decode('$start', '$early')");
	my $small = kilobytes($reader->pid, 'VmHWM');
	$reader->query("SELECT count(*) FROM slotctl.decode('$start')");
	cmp_ok(kilobytes($reader->pid, 'VmHWM') - $small,
		'<', 16 * 1024, 'a range 100 times as long takes no more memory');
}
leaves_nothing('a complete read');

sql($node, "SELECT slotctl.decode('$start') LIMIT 1");
leaves_nothing('LIMIT');

fails_with(
	$node,
	"SELECT * FROM slotctl.decode('$start', NULL, 'test_decoding', 'no-such', 'x')",
	'22023',
	qr/no-such/,
	"the plugin's error reaches the caller");
leaves_nothing('an error in the plugin');

fails_with($node,
	"SELECT 1 / (length((slotctl.decode('$start')).data) / 100)",
	'22012', qr/zero/, 'the calling query fails');
leaves_nothing('an error in the caller');

# Starts a read, and holds it up in the middle by a lock on a catalog that
# only the plugin needs.
sql($node, "CREATE TYPE e AS ENUM ('a'); CREATE TABLE u AS SELECT 'a'::e");

sub stuck_read
{
	my ($holder, $reader) = (session($node), session($node));

	$holder->query('BEGIN; LOCK pg_enum');
	$reader->start("SELECT count(*) FROM slotctl.decode('$early')");
	wait_until($node,
		"SELECT count(*) > 0 $decoders AND wait_event_type = 'Lock'");
	return ($reader, $holder);
}

my %endings = (
	'a cancel' => [ 'SELECT pg_cancel_backend(%d)', qr/57014/ ],
	"the caller's termination" =>
	  [ 'SELECT pg_terminate_backend(%d)', qr/57P01/ ],
	"a worker's termination" =>
	  [ "SELECT %d, pg_terminate_backend(pid) $decoders", qr/ERROR/ ]);
for my $name (sort keys %endings)
{
	my ($reader, $holder) = stuck_read();

	sql($node, sprintf $endings{$name}[0], $reader->pid);
	like(($reader->finish)[1], $endings{$name}[1], "$name is an error");
	leaves_nothing($name);
}

my @sessions = stuck_read();
$node->restart;
leaves_nothing('a shutdown');

@sessions = stuck_read();
crash($node);
leaves_nothing('a crash');

done_testing();
