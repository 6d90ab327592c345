# The data that most rows share: one server whose window holds the workload of
# orders.sql twice, first in schema "keyed" under REPLICA IDENTITY DEFAULT, then
# in schema "whole" under FULL.  It is written only as far as a row needs.
#
# The workload goes in steps of about 5MB of WAL, by two writers.  Two more
# sessions keep overlapping transactions open, so that no mark is quiet.
package Bench::Window;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server qw(slurp);

my $transactions_per_writer = 110;
my $steps_per_gigabyte = 212;
my $steps_per_checkpoint = 50;

# Updates and deletes reach back this many transactions: three whole steps.
my $distance = 6 * $transactions_per_writer;

my $window;

sub shared { return $window //= Bench::Window->new }

sub new
{
	my ($class) = @_;
	my $server = Bench::Server->new(
		'window',
		'max_replication_slots = 20',
		'slotctl.history_max_size = 64GB');
	my $self = bless {
		server => $server,
		writers => [ map { $server->session } 1, 2 ],
		holders => [ map { $server->session } 1, 2 ]
	}, $class;

	$_->query('BEGIN') for @{ $self->{holders} };
	$server->query("CREATE SCHEMA $_; SET search_path = $_;"
		  . slurp('bench/orders.sql')
		  . 'RESET search_path')
	  for qw(keyed whole);
	$server->query("ALTER TABLE whole.$_ REPLICA IDENTITY FULL")
	  for qw(orders refunds);
	return $self;
}

sub server { return shift->{server} }

# Makes the ordinary slots that peers read, such as "keyed_wal2json".
sub _begin
{
	my ($self, $schema) = @_;
	my $server = $self->{server};

	$_->query(
		"SET search_path = $schema; SET enable_seqscan = off;
		SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan"
	) for @{ $self->{writers} };

	# Making a slot waits for the transactions that have written.
	$_->query('COMMIT AND CHAIN') for @{ $self->{holders} };
	$server->query(
		"CHECKPOINT; SELECT pg_create_logical_replication_slot('${schema}_wal2json', 'wal2json')"
	);

	# We start from the same quiet moment as that slot.
	$server->query('SELECT slotctl.mark()');
	$self->{$schema} = [ $server->now ];
	return;
}

# Changes the 100 refunds before a transaction's, which nothing touches again.
sub _have_accident
{
	my ($self, $schema, $transaction) = @_;

	$self->{accident}{$schema} = $self->{server}->query(
		"BEGIN; UPDATE $schema.refunds SET amount = 0 WHERE id >= 50 * ($transaction - 100);
		 SELECT pg_current_xact_id()::xid; COMMIT");
	return;
}

# The ID of that transaction, which is halfway through the schema's gigabyte.
sub accident
{
	my ($self, $schema) = @_;

	$self->range($schema, 1);
	return $self->{accident}{$schema};
}

sub _step
{
	my ($self, $schema) = @_;
	my $step = $#{ $self->{$schema} };
	my $first = 2 * $step * $transactions_per_writer;
	my $holder = $self->{holders}[ $step % 2 ];

	$holder->query('COMMIT AND CHAIN; SELECT pg_current_xact_id()');
	for my $writer (@{ $self->{writers} })
	{
		my $last = $first + $transactions_per_writer - 1;

		$writer->start("CALL trade($first, $last, $distance)");
		$first = $last + 1;
	}
	$_->output for @{ $self->{writers} };
	$self->_have_accident($schema, $first)
	  if $step == scaled($steps_per_gigabyte / 2);
	$self->{server}->query('CHECKPOINT')
	  if ($step + 1) % $steps_per_checkpoint == 0;
	push @{ $self->{$schema} }, $self->{server}->now;
	return;
}

# The start and end of a schema's first steps: as many as would write this many
# gigabytes under DEFAULT identity.
sub range
{
	my ($self, $schema, $gigabytes) = @_;
	my $steps = scaled($gigabytes * $steps_per_gigabyte);

	if (not $self->{$schema})
	{
		$self->range(keyed => 1) if $schema eq 'whole';
		$self->_begin($schema);
	}
	if ($#{ $self->{$schema} } < $steps)
	{
		$self->_step($schema) while $#{ $self->{$schema} } < $steps;
		$self->{server}->query('CHECKPOINT');

		# The kernel is not to write all this out during a measurement.
		system 'sync', '-f', $self->{server}->data;
	}
	return @{ $self->{$schema} }[ 0, $steps ];
}

# Writes all of both workloads.  Returns the start and end.
sub fill
{
	my ($self) = @_;

	return (($self->range(keyed => 1))[0], ($self->range(whole => 1))[1]);
}

1;
