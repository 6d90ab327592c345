# Asks for random ranges in every way there is, and judges each
# answer: it must match the record, or be a refusal that the situation explains.
package Torture::Reader;

use strict;
use warnings FATAL => 'all';

use List::Util      qw(first max min);
use SlotCtl::Stream qw(receive_command);
use SlotCtl::Test;
use SlotCtl::Wal    qw(lsn_number lsn_text);
use Torture::Record qw(parse_stream parse_changes is_recorded difference);
use Torture::Util   qw(count complain outcome trace);

my $columns = 'commit_lsn, table_name, op, old_row, new_row, note';
my $peek =
  "SELECT data FROM pg_logical_slot_peek_changes('parked', NULL, NULL)";

our @ranges = qw(decode changes change_log as_of);
our @ways =
  (@ranges, qw(create_slot seek_slot peek_changes server_peek_changes));

# These wait for the standby, and tell no SQLSTATE, so few faults can use them.
our @streams = qw(rewind restart_option);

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
	my ($self, $oldest, $latest) = @_;
	my @commits = $self->{record}->commits;
	my $last = first { $commits[$_]{before} < ($latest // ~0) }
	  reverse 1 .. $#commits;
	my $inside =
	  first { $commits[$_]{before} >= ($oldest // 0) } 1 .. $#commits;
	my $from = rand() < 0.2 ? 1 : $inside // $#commits;
	my $i = $from + int rand 1 + max(0, ($last // 0) - $from);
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

# Has psql run pg_recvlogical.
sub _stream
{
	my ($node, $range, %opt) = @_;
	my $command =
	  receive_command($node, 'parked', %opt, end => lsn_text($range->{end}));

	return "\n\\! " . join(' ', map { qq{"$_"} } @$command) . "\n";
}

sub _statement
{
	my ($node, $way, $range) = @_;
	my $lsn = "'" . lsn_text($range->{start}) . "'";
	my $start = $range->{time} ? "'$range->{time}'" : $lsn;
	my $end = $range->{end} ? "'" . lsn_text($range->{end}) . "'" : 'NULL';
	my $option = $range->{time} ? 'restart-time' : 'restart-lsn';
	my $peek_from = "peek_changes('parked', NULL, NULL, '$option', $start)";

	return _stream(
		$node, $range,
		earlier => 'rewind',
		start => lsn_text($range->{start})) if $way eq 'rewind';
	return _stream($node, $range,
		options => { $option => $range->{time} // lsn_text($range->{start}) })
	  if $way eq 'restart_option';
	return {
		as_of => "SELECT id FROM slotctl.as_of(NULL::ledger, $start)",
		decode => "SELECT data FROM slotctl.decode($start, $end)",
		changes => "SELECT $columns FROM slotctl.changes($start, $end)",
		change_log => "SELECT $columns FROM slotctl.change_log
			WHERE commit_lsn >= $lsn AND commit_lsn < coalesce($end, 'FF/0'::pg_lsn)",
		create_slot =>
		  "SELECT FROM slotctl.create_slot('parked', 'test_decoding', $start)",
		seek_slot => "SELECT FROM slotctl.seek_slot('parked', $start)",
		peek_changes => "SELECT data FROM slotctl.$peek_from",
		server_peek_changes => "SELECT data FROM pg_logical_slot_$peek_from"
	}->{$way};
}

# One call.  Options:
#   node       where; by default the primary
#   ways       what to choose from
#   before     an LSN that the start should precede
#   meanwhile  a function to run while the call is under way
#   excuses    a pattern for the SQLSTATEs that the present fault may cause
sub call
{
	my ($self, %opt) = @_;
	my $node = $opt{node} // $self->{pair}->primary;
	my $session = $self->session_on($node);
	my $way =
	  pick(@{ $opt{ways} // [ @ways, $opt{excuses} ? () : @streams ] });
	my $is_range = grep { $_ eq $way } @ranges;
	my $oldest = _oldest($session);
	my $range = $self->_choose_range($oldest, $opt{before});

	if (not $is_range)
	{
		delete $range->{end};
		$way = 'create_slot' unless $self->{parked};
		$self->drop_parked if $way eq 'create_slot';
	}
	my $is_stream = grep { $_ eq $way } @streams;
	my $parked = $is_range ? undef : $self->{parked};

	$range->{may_be_archived} = $self->{pair}->reads_archive;
	$range->{end} = ($self->{record}->commits)[-1]{after} if $is_stream;
	my $sql = _statement($node, $way, $range);
	my $due = $self->{record}->between(@$range{qw(start end)});

	$sql = 'SET slotctl.max_parallel_decoders = ' . pick(1 .. 3) . "; $sql";
	$sql = "SET logical_decoding_work_mem = 64; $sql;
		RESET logical_decoding_work_mem" if $is_range;
	trace $node->name, ": $sql";
	my ($output, $messages, $error) =
	  outcome($session, $sql, $opt{meanwhile});

	$self->reconnect if $error eq 'lost';
	$error ||= '55000' if $way =~ /peek_changes/ and $messages =~ /WARNING/;
	if ($is_stream)
	{
		# The slot is now wherever pg_recvlogical has confirmed.
		$error ||= '55000' if $messages ne '';
		wait_until_inactive($node, 'parked');
		delete $self->{parked};
	}
	my $context = $node->name . ": $sql\n$messages";

	if ($error ne '')
	{
		# A call that was cut short may or may not have placed the slot.
		delete $self->{parked}
		  if $way =~ /_slot$/ and $error =~ /^(?:lost|57014)$/;
		return count("calls ended by a fault: $error")
		  if $opt{excuses} and $error =~ $opt{excuses};
		return if $parked    and $self->_slot_was_lost($error, $parked);
		return if $is_stream and $self->_slot_was_lost($error, $range);
		return _judge_refusal($session, $range, $oldest, $error, $context);
	}
	if ($way =~ /_slot$/)
	{
		# During a fault the server may be gone; the slot is read afterwards.
		$self->{parked} = $range;
		$self->read_parked unless $opt{excuses};
		return count("slots placed: $way");
	}

	return $self->_compare_ledger($context, $range, $output)
	  if $way eq 'as_of';

	my @got =
	  $way =~ /^change/ ? parse_changes($output) : parse_stream($output);

	# A slot gives out only what the standby has, which may be down.
	if (my ($flushed) = $messages =~ m{"standby" has flushed (\w+/\w+)})
	{
		$due = min($due,
			scalar grep { $_->{after} <= lsn_number($flushed) }
			  $self->{record}->between($range->{start}));
	}
	$due -= $self->_clip_to_window($session, $oldest, $range, @got)
	  if $way eq 'change_log';
	return unless $self->_compare($context, $range, $due, @got);
	count('exact answers on a standby') if $node != $self->{pair}->primary;
	return count("exact answers: $way");
}

# change_log shows the window only.  Moves the start past the commits before the
# window that it left out, and returns their number.
sub _clip_to_window
{
	my ($self, $session, $oldest_before, $range, @got) = @_;
	my $oldest = max($oldest_before // ~0, _oldest($session) // ~0);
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

	@got = grep { is_recorded($_) } @got;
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

# The ledger as it was must have exactly the commits before the start.
sub _compare_ledger
{
	my ($self, $context, $range, $output) = @_;
	my %got = map { $_ => 1 } split /\n/, $output;
	my @wrong = map { $_->{number} }
	  grep { $got{ $_->{number} } xor $_->{before} < $range->{start} }
	  $self->{record}->commits;

	return complain('a wrong answer', "$context\nin transactions @wrong")
	  if @wrong;
	return count('exact answers: as_of');
}

# A slot that reads the archive lasts only while the window covers it, and takes
# its reader with it.  Does that explain this error of a slot at this range?
sub _slot_was_lost
{
	my ($self, $error, $range) = @_;
	my $primary = $self->{pair}->primary;

	return 0
	  if $error !~ /^(?:55000|lost)$/
	  or not $range->{may_be_archived}
	  or ($range->{earliest} // $range->{start}) >=
	  (_oldest($self->session_on($primary)) // ~0);
	await('the slot is dropped', sub { ($self->drop_parked)[2] eq '' });
	return count('slots in the archive that the window passed');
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

	$self->reconnect if $error eq 'lost';
	return if $self->_slot_was_lost($error, $range);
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
