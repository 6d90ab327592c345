# The control: an ordinary test_decoding slot, made before a workload.  Its
# stream, cut by the commit records that pg_waldump finds, is what any position
# must give.  Streams are lines of lsn|xid|data.
package SlotCtl::Control;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use SlotCtl::Test;
use SlotCtl::Wal qw(lsn_number commits remove_snapshot_files);
use Test::More;

our @EXPORT_OK = qw(stream_difference same_stream);

# Makes the slot.  Option: db.
sub new
{
	my ($class, $node, %opt) = @_;
	my $start = sql(
		$node,
		"SELECT lsn FROM pg_create_logical_replication_slot('control', 'test_decoding')",
		%opt);

	return bless { node => $node, start => $start, opt => \%opt }, $class;
}

# Reads the slot to its end and drops it, along with all snapshot files, so
# that from here on it helps no other slot.
sub finish
{
	my ($self) = @_;
	my $node = $self->{node};
	my @lines = split /\n/,
	  sql(
		$node,
		"SELECT * FROM pg_logical_slot_peek_changes('control', NULL, NULL)",
		%{ $self->{opt} });
	my %commit_lsn =
	  map { $_->{xid} => $_->{lsn} } commits($node, $self->{start});

	croak 'the control slot is empty' unless @lines;
	for my $line (@lines)
	{
		my $xid = (split /\|/, $line)[1];

		push @{ $self->{rows} },
		  [ $commit_lsn{$xid} // croak("no commit record for $line"), $line ];
	}
	sql($node, "SELECT pg_drop_replication_slot('control')");
	remove_snapshot_files($node);
	return;
}

# Where the commit records of the stream start, as numbers, in order.
sub commit_lsns
{
	my ($self) = @_;
	my %seen;

	return grep { not $seen{$_}++ } map { $_->[0] } @{ $self->{rows} };
}

# The stream from a position, up to another if one is given.
sub stream
{
	my ($self, $start, $end) = @_;
	my $from = lsn_number($start);
	my $to = defined $end ? lsn_number($end) : ~0;

	return join "\n", map { $_->[1] }
	  grep { $_->[0] >= $from and $_->[0] < $to } @{ $self->{rows} };
}

# Describes the first line at which two streams differ; empty if they do not.
sub stream_difference
{
	my ($got, $expected) = @_;

	return '' if $got eq $expected;
	my @got = (split(/\n/, $got), '(end)');
	my @expected = (split(/\n/, $expected), '(end)');
	my $i = 0;

	$i++ while $i < $#got and $got[$i] eq $expected[$i];
	return "line $i\n     got: $got[$i]\nexpected: $expected[$i]";
}

# Like is(), but shows only the first difference.
sub same_stream
{
	my ($got, $expected, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($got eq $expected, $name)
	  || diag stream_difference($got, $expected);
}

1;
