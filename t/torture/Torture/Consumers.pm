# Two consumers that live through the whole run: pg_recvlogical on the slot
# "streamed", and slotctl.get_changes() on "polled".  Each may get a transaction
# twice, but must get every one, unchanged, and none that a promotion lost.
package Torture::Consumers;

use strict;
use warnings FATAL => 'all';

use File::Temp;
use POSIX qw(WNOHANG);
use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Torture::Record qw(parse_stream is_recorded difference);
use Torture::Util   qw(count complain spawn);

our @slots = qw(streamed polled);

sub new
{
	my ($class, $pair, $record) = @_;

	sql($pair->primary,
		"SELECT pg_create_logical_replication_slot('$_', 'test_decoding')")
	  for @slots;
	return bless {
		pair => $pair,
		record => $record,
		file => File::Temp->new,
		offset => 0
	}, $class;
}

sub _receive
{
	my ($self, $slot, $text) = @_;

	for my $transaction (parse_stream($text))
	{
		my $first = $transaction->{changes}[0];

		if (is_recorded($transaction))
		{
			push @{ $self->{got}{$slot} }, $transaction;
		}
		elsif ($first->{table} eq 'noise' and $first->{op} eq 'insert')
		{
			$self->{noise}{$slot}{ $first->{new}{id} } = 1;
		}
	}
	return;
}

# Lets both consumers read, starting pg_recvlogical again if it has ended.  With
# an LSN, they ask to start there.
sub run
{
	my ($self, $offset) = @_;
	my $primary = $self->{pair}->primary;
	my ($streamed) =
	  slurp_file("$self->{file}", $self->{offset}) =~ /\A(.*^COMMIT \d+\n)/ms;

	$self->{offset} += length($streamed //= '');
	$self->_receive(streamed => $streamed);
	if (not $self->{pid} or waitpid($self->{pid}, WNOHANG))
	{
		$self->{pid} = spawn(
			qw(pg_recvlogical --start --no-loop --slot=streamed -F 1 -s 1),
			'--file' => "$self->{file}",
			'--startpos' => $offset // '0/0',
			'--dbname' => $primary->connstr('postgres')
			  . " options='-c slotctl.on_earlier_start=rewind'");
	}
	my $options = $offset ? ", 'restart-lsn', '$offset'" : '';

	return $self->_receive(
		polled => sql(
			$primary,
			"SELECT data FROM slotctl.get_changes('polled', NULL, NULL$options)"
		));
}

# Lets the consumers catch up, and checks all they got since the last time.
sub check
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;
	my @noise = split /\n/, sql($primary, 'DELETE FROM noise RETURNING id');
	my $last = sql($primary, 'INSERT INTO noise DEFAULT VALUES RETURNING id');

	await(
		'the consumers have caught up',
		sub {
			$self->run;
			not grep { not $self->{noise}{$_}{$last} } @slots;
		});
	for my $slot (@slots)
	{
		my @missed = grep { not delete $self->{noise}{$slot}{$_} } @noise;

		complain('a consumer has a gap', "$slot lacks the noise @missed")
		  if @missed;
		$self->_check_recorded($slot);
		count('transactions that consumers had to get', scalar @noise);
	}
	return;
}

# Apart from repeats, the transactions must come in the order of the record.
sub _check_recorded
{
	my ($self, $slot) = @_;
	my $seen = $self->{seen}{$slot} //= {};
	my %recorded = map { $_->{number} => $_ } $self->{record}->commits;
	my @due = grep { not $seen->{ $_->{number} } } $self->{record}->commits;
	my @new;

	for my $got (@{ delete $self->{got}{$slot} // [] })
	{
		my $number = $got->{number} // 'without its start';
		my $difference =
		  $recorded{$number} && difference($got, $recorded{$number});

		complain('a consumer got wrong rows', "$slot: $difference")
		  if $difference;
		if   ($seen->{$number}++) { count('repeats that consumers got') }
		else                      { push @new, $number }
	}
	@due = map { $_->{number} } @due;
	complain('a consumer has a gap', "$slot got @new\ninstead of @due")
	  if "@new" ne "@due";
	$seen->{$_} = 1 for @due;
	return count('transactions that consumers had to get', scalar @due);
}

sub stop
{
	my ($self) = @_;
	my $pid = delete $self->{pid} or return;

	local $? = 0;
	kill 'KILL', $pid;
	waitpid $pid, 0;
	return;
}

# Ends pg_recvlogical once both have got all so far, and their slots are inside
# the window.  Returns an LSN that both have passed.
sub leave
{
	my ($self) = @_;
	my $primary = $self->{pair}->primary;

	wait_for_history($primary);
	my $offset = mark($primary);

	$self->check;
	await(
		'the consumers have confirmed',
		sub {
			$self->run;
			sql($primary,
				"SELECT count(*) FROM pg_replication_slots
				 WHERE slot_name IN ('streamed', 'polled') AND confirmed_flush_lsn >= '$offset'"
			) == @slots;
		});
	$self->stop;
	wait_until_inactive($primary, 'streamed');
	return $offset;
}

sub DESTROY { return shift->stop }

1;
