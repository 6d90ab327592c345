# Damage is noticed also in and after the index records that decoding passes over.
use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number lsn_text waldump);
use Test::More;

my $node = start_node('main');

sql($node, 'CREATE TABLE t (id int PRIMARY KEY)');
my $start = mark($node);
sql($node, 'INSERT INTO t SELECT generate_series(1, 20)');
my $end = now_lsn($node);
sql($node, 'SELECT pg_switch_wal(); CHECKPOINT');

my $decode = "SELECT data FROM slotctl.decode('$start', '$end')";

# A row's record, its index record and the next row's, with one more record to
# show that they end on the page where they start.
sub neighbours
{
	my @lines = waldump($node, $start, $end);

	for my $first (0 .. $#lines - 3)
	{
		my $text = join "\n", @lines[ $first .. $first + 3 ];
		my @lsns = map { lsn_number($_) } $text =~ /lsn: (\S+),/g;

		return map { lsn_text($_) } @lsns
		  if join(' ', $text =~ /^rmgr: (\w+)/gm) eq 'Heap Btree Heap Btree'
		  and $lsns[0] >> 13 == $lsns[-1] >> 13;
	}
	croak "no such records in: @lines";
}

sub crc32c
{
	my ($bytes) = @_;
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1) * 0x82F63B78 for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

# Each takes a record's bytes and returns others.  A stale record, left over in
# a recycled segment, has a good checksum but follows another record.
my %damage = (
	'a changed bit' => sub { $_[0] ^ "\0" x (length($_[0]) - 1) . "\1" },
	'a stale record' => sub {
		my ($head, $previous, $kind, undef, $data) = unpack 'a8 Q a4 L a*',
		  shift;

		$head = pack 'a8 Q a4', $head, $previous - 2**20, $kind;
		pack 'a* L a*', $head, crc32c($data . $head), $data;
	});

sub write_at
{
	my ($path, $offset, $bytes) = @_;

	open my $file, '+<:raw', $path or croak $!;
	seek $file, $offset, 0;
	print {$file} $bytes;
	close $file or croak $!;
	return;
}

my %lsn_of;
(undef, @lsn_of{ 'an index record', 'the record after it' }) = neighbours();

for my $place (sort keys %lsn_of)
{
	my ($name, $offset) = split /\|/,
	  sql($node, "SELECT * FROM pg_walfile_name_offset('$lsn_of{$place}')");
	my $path = $node->data_dir . "/pg_wal/$name";
	my $rest = substr slurp_file($path), $offset;
	my $intact = substr $rest, 0, unpack 'L', $rest;

	for my $kind (sort keys %damage)
	{
		write_at($path, $offset, $damage{$kind}->($intact));
		fails_with(
			$node, $decode, 'XX001',
			qr/could not read the WAL record at $lsn_of{$place}/,
			"$kind in place of $place");
	}
	write_at($path, $offset, $intact);
}
is(ids(sql($node, $decode)), join(' ', 1 .. 20), 'restored WAL is read');

done_testing();
