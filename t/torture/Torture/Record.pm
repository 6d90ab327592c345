# The test's own record of what committed, which owes nothing to decoding.
#
# One process commits all recorded transactions, one at a time, and reads the
# WAL's end before and after each.  So it knows their order, and on which side
# of them any LSN outside those brackets lies.  Each transaction starts by
# inserting its number into "ledger", which names it in a stream and says after
# a crash whether it survived.  Its rows are what RETURNING gave.
#
# A transaction is {number, before, after, time, changes}; a change is {table,
# op, old, new}, the last two being hashes of column values.
package Torture::Record;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util    qw(min);
use Torture::Util qw(count complain);

our @EXPORT_OK =
  qw(parse_json parse_stream parse_changes is_recorded difference);

my $kept_commits = 500;

sub new { return bless { commits => [] }, shift }

sub commits { return @{ shift->{commits} } }

# Called before COMMIT is sent: "after" is missing while the outcome is in doubt.
sub add { return push @{ $_[0]{commits} }, $_[1] }

# Forgets all but the latest commits, and those after an LSN if one is given.
sub forget_old
{
	my ($self, $lsn) = @_;
	my $commits = $self->{commits};

	shift @$commits
	  while @$commits > $kept_commits
	  and $commits->[1]{after} < ($lsn // ~0);
	return;
}

# Brings the record in line with the ledger of a server whose WAL ends at $now.
# Only a promotion may lose commits, and only the last ones.
sub reconcile
{
	my ($self, $ledger, $now, $promoted) = @_;
	my $commits = $self->{commits};

	while (@$commits and not $ledger->{ $commits->[-1]{number} })
	{
		next unless delete pop(@$commits)->{after};
		count('commits lost with a primary');
		complain('a commit is lost', 'without a promotion') unless $promoted;
	}
	$_->{after} = min($_->{after} // $now, $now) for @$commits;
	return;
}

# The transactions between two decidable positions; the second is optional.
sub between
{
	my ($self, $start, $end) = @_;

	return
	  grep { $_->{before} >= $start and $_->{before} < ($end // ~0) }
	  $self->commits;
}

# Moves an LSN forward, if need be, to where its side of every commit is known.
sub decidable
{
	my ($self, $lsn) = @_;

	for ($self->commits)
	{
		return $_->{after} if $_->{before} < $lsn and $lsn < $_->{after};
	}
	return $lsn;
}

# The workload's values are all words or numbers.
sub parse_json
{
	my ($json) = @_;

	return $json eq '' ? undef : { $json =~ /"(\w+)": "?(\w+)/g };
}

# Is a decoded transaction one of those that the record should have?
sub is_recorded
{
	return
	  scalar grep { $_->{table} !~ /^(?:noise|payer|payee)$/ }
	  @{ shift->{changes} };
}

sub _add_change
{
	my ($transaction, $change) = @_;

	$transaction->{number} //= $change->{new}{id}
	  if $change->{table} eq 'ledger';
	push @{ $transaction->{changes} }, $change;
	return;
}

# The complete transactions in test_decoding's output, without the empty ones.
sub parse_stream
{
	my ($text) = @_;
	my (@transactions, $open);

	for (split /\n/, $text)
	{
		$open = {} if /^BEGIN/;
		push @transactions, $open if /^COMMIT/ and $open->{changes};
		my ($table, $op, $columns) = /^table \w+\.(\S+): (\w+):(.*)/ or next;
		my $row = { $columns =~ / (\w+)\[[\w ]+\]:'?([\w-]+)/g };
		my %change = (table => $table, op => lc $op);

		$change{ $op eq 'DELETE' ? 'old' : 'new' } = $row;
		$change{may_lack} = $op eq 'DELETE' ? qr/^(?!id$)/ : undef;
		if ($op eq 'UPDATE'
			and ($row->{big} // '') eq 'unchanged-toast-datum')
		{
			delete $row->{big};
			$change{may_lack} = qr/^big$/;
		}
		_add_change($open, \%change);
	}
	return @transactions;
}

# The same for rows of commit_lsn, table_name, op, old_row, new_row and note.
sub parse_changes
{
	my ($text) = @_;
	my @transactions;

	for (split /\n/, $text)
	{
		my ($lsn, $table, $op, $old, $new, $note) = split /\|/, $_, 6;
		my %change = (table => $table, op => $op);

		next if $op eq 'ddl';
		push @transactions, { lsn => $lsn }
		  if not @transactions
		  or $transactions[-1]{lsn} ne $lsn;
		$change{old} = parse_json($old) // {} if $op =~ /update|delete/;
		$change{new} = parse_json($new) // {} if $op =~ /update|insert/;
		$change{may_lack} = qr/^(?!id$)/ if $note ne '';
		_add_change($transactions[-1], \%change);
	}
	return @transactions;
}

sub _describe
{
	my ($change, $sides, $left_out) = @_;

	return 'nothing' unless $change;
	my $text = "$change->{op} $change->{table}";

	for my $side (@$sides)
	{
		my $row = $change->{$side} // {};

		$text .= " $side:";
		$text .= " $_=$row->{$_}"
		  for grep { not $left_out->($side, $_) } sort keys %$row;
	}
	return $text;
}

# How a decoded transaction differs from the recorded one; empty if it does not.
sub difference
{
	my ($got, $recorded) = @_;
	my @got = @{ $got->{changes} };
	my @recorded = @{ $recorded->{changes} };

	while (@got or @recorded)
	{
		my ($one, $other) = (shift @got, shift @recorded);
		my @sides = grep { $one and $one->{$_} } qw(old new);
		my $left_out = sub {
			my ($side, $column) = @_;

			return
				 $one->{may_lack}
			  && $column =~ $one->{may_lack}
			  && !exists $one->{$side}{$column};
		};
		my @texts = map { _describe($_, \@sides, $left_out) } $one, $other;

		next if $texts[0] eq $texts[1];
		s/(\w{20})\w+/$1.../g for @texts;
		return "in transaction $recorded->{number}, got $texts[0]\n"
		  . "instead of $texts[1]";
	}
	return '';
}

1;
