# Asks for random ranges in every way there is, and judges each
# answer: it must match the record, or be a refusal that the situation explains.
package Torture::Reader;

use strict;
use warnings FATAL => 'all';

use List::Util qw(first max min);
use SlotCtl::Test;
use SlotCtl::Wal    qw(lsn_number lsn_text);
use Torture::Record qw(parse_stream parse_changes difference);
use Torture::Util   qw(count complain outcome trace);

my $columns = 'commit_lsn, table_name, op, old_row, new_row, note';
my $peek =
  "SELECT data FROM pg_logical_slot_peek_changes('parked', NULL, NULL)";

our @ranges = qw(decode changes change_log);
our @ways = (@ranges, qw(create_slot seek_slot peek_changes));

sub new
{
	my ($class, $pair, $record) = @_;

	return bless { pair => $pair, record => $record }, $class;
}

sub reconnect { return delete shift->{sessions} }

sub session_on
{
	my ($self, $node) = @_;

	return $self->{sessions}{ $node->name } //= session($node);
}

# The window's start; undef unless history is ready.
sub _oldest
{
	my ($session) = @_;
	my ($lsn) = outcome($session,
		"SELECT oldest_lsn FROM slotctl.history WHERE state = 'ready'");

	return $lsn eq '' ? undef : lsn_number($lsn);
}

# Chooses a start, mostly inside the window and often at its very edge, and
# perhaps an end.  "earliest" is the least that a start given as a time can mean.
sub _choose_range
{
	my ($self, $oldest) = @_;
	my @commits = $self->{record}->commits;
	my $inside =
	  first { $commits[$_]{before} >= ($oldest // 0) } 1 .. $#commits;
	my $from = rand() < 0.2 ? 1 : $inside // $#commits;
	my $i = $from + int rand @commits - $from;
	my $gap = $commits[$i]{before} - $commits[ $i - 1 ]{after};
	my %range = (start => $commits[$i]{before} - pick(0, int rand $gap));

	if (rand() < 0.2 and $inside and ($oldest // 0) > $commits[0]{before})
	{
		($i, $range{start}) = ($inside, $self->{record}->decidable($oldest));
	}
	elsif (rand() < 0.2)
	{
		@range{qw(time earliest)} =
		  ($commits[$i]{time}, $commits[ $i - 1 ]{after});
	}
	$range{end} = $commits[ min($i + int rand 40, $#commits) ]{before}
	  if rand() < 0.6;
	return \%range;
}

sub _statement
{
	my ($way, $range) = @_;
	my $lsn = "'" . lsn_text($range->{start}) . "'";
	my $start = $range->{time} ? "'$range->{time}'" : $lsn;
	my $end = $range->{end} ? "'" . lsn_text($range->{end}) . "'" : 'NULL';
	my $option = $range->{time} ? 'restart-time' : 'restart-lsn';

	return {
		decode => "SELECT data FROM slotctl.decode($start, $end)",
		changes => "SELECT $columns FROM slotctl.changes($start, $end)",
		change_log => "SELECT $columns FROM slotctl.change_log
			WHERE commit_lsn >= $lsn AND commit_lsn < coalesce($end, 'FF/0'::pg_lsn)",
		create_slot =>
		  "SELECT FROM slotctl.create_slot('parked', 'test_decoding', $start)",
		seek_slot => "SELECT FROM slotctl.seek_slot('parked', $start)",
		peek_changes => "SELECT data
			FROM slotctl.peek_changes('parked', NULL, NULL, '$option', $start)"
	}->{$way};
}

# One call.  Options:
#   node       where; by default the primary
#   ways       what to choose from
#   meanwhile  a function to run while the call is under way
#   excuses    a pattern for the SQLSTATEs that the present fault may cause
sub call
{
	my ($self, %opt) = @_;
	my $node = $opt{node} // $self->{pair}->primary;
	my $session = $self->session_on($node);
	my $way = pick(@{ $opt{ways} // \@ways });
	my $is_range = grep { $_ eq $way } @ranges;
	my $oldest = _oldest($session);
	my $range = $self->_choose_range($oldest);

	if (not $is_range)
	{
		delete $range->{end};
		$way = 'create_slot' unless $self->{parked};
		$self->drop_parked if $way eq 'create_slot';
	}
	my $sql = _statement($way, $range);
	my $due = $self->{record}->between(@$range{qw(start end)});

	$sql = 'SET slotctl.max_parallel_decoders = ' . pick(1 .. 3) . "; $sql";
	trace $node->name, ": $sql";
	my ($output, $messages, $error) =
	  outcome($session, $sql, $opt{meanwhile});

	$self->reconnect if $error eq 'lost';
	$error ||= '55000' if $way eq 'peek_changes' and $messages =~ /WARNING/;
	my $context = $node->name . ": $sql\n$messages";

	if ($error ne '')
	{
		# A call that was cut short may or may not have placed the slot.
		delete $self->{parked}
		  if $way =~ /_slot$/ and $error =~ /^(?:lost|57014)$/;
		return count("calls ended by a fault: $error")
		  if $opt{excuses} and $error =~ $opt{excuses};
		return _judge_refusal($session, $range, $oldest, $error, $context);
	}
	if ($way =~ /_slot$/)
	{
		# During a fault the server may be gone; the slot is read afterwards.
		$self->{parked} = $range;
		$self->read_parked unless $opt{excuses};
		return count("slots placed: $way");
	}

	my @got =
	  $way =~ /^change/ ? parse_changes($output) : parse_stream($output);

	$due -= $self->_clip_to_window($session, $range, @got)
	  if $way eq 'change_log';
	return unless $self->_compare($context, $range, $due, @got);
	count('exact answers on a standby') if $node != $self->{pair}->primary;
	return count("exact answers: $way");
}

# change_log shows the window only.  Moves the start past the commits before the
# window that it left out, and returns their number.
sub _clip_to_window
{
	my ($self, $session, $range, @got) = @_;
	my $oldest = _oldest($session) // ~0;
	my $first = first { defined } map { $_->{number} } @got;
	my $left_out = 0;

	for ($self->{record}->between(@$range{qw(start end)}))
	{
		last if $_->{before} >= $oldest or $_->{number} == ($first // 0);
		$range->{start} = $_->{after};
		$left_out++;
	}
	return $left_out;
}

sub _judge_refusal
{
	my ($session, $range, $oldest_before, $error, $details) = @_;
	my $oldest_after = _oldest($session);

	return complain("unexplained error $error", $details)
	  unless $error =~ /^(?:55000|01000)$/
	  and $details =~ /^(?:DETAIL|HINT):/m;
	return complain('a position inside the window is refused',
		$details . 'the window starts at ' . lsn_text($oldest_after))
	  if defined $oldest_before
	  and defined $oldest_after
	  and ($range->{earliest} // $range->{start}) >=
	  max($oldest_before, $oldest_after);
	return count('refusals outside the window');
}

# The first $due transactions of the range must be there.  Later ones committed
# during the call, and may be.
sub _compare
{
	my ($self, $context, $range, $due, @got) = @_;
	my @recorded = $self->{record}->between(@$range{qw(start end)});

	@got = grep {
		grep { $_->{table} ne 'noise' }
		  @{ $_->{changes} }
	} @got;
	for my $i (0 .. max($due, scalar @got) - 1)
	{
		my ($one, $other) =
		  map { $_ ? $_->{number} // 'without its start' : 'none' } $got[$i],
		  $recorded[$i];
		my $difference =
		  $one eq $other
		  ? difference($got[$i], $recorded[$i])
		  : "transaction $i of $due is $one instead of $other";

		return complain('a wrong answer', "$context\n$difference")
		  if $difference;
	}
	count('transactions compared', scalar @got);
	return 1;
}

# The last slot made or moved stays through the next faults.  It must go on
# giving the same, to the server's own function.
sub read_parked
{
	my ($self) = @_;
	my $range = $self->{parked} // return;
	my $due = $self->{record}->between($range->{start});
	my ($output, $messages, $error) =
	  outcome($self->session_on($self->{pair}->primary), $peek);
	my $context = 'the slot at ' . lsn_text($range->{start});

	return complain('a slot cannot be read', "$context: $messages") if $error;
	return $self->_compare($context, $range, $due, parse_stream($output));
}

sub parked_at { return (shift->{parked} // {})->{start} }

sub drop_parked
{
	my ($self) = @_;

	delete $self->{parked};
	return outcome(
		$self->session_on($self->{pair}->primary),
		"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		 WHERE slot_name = 'parked'");
}

1;
