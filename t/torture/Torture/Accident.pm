# A wrong transaction on the tables "payer" and "payee", and its undo.
#
# pgbench moves amounts between the two all the time, in either order, so the
# sum of their balances is zero at every position.  The accident leaves that
# column alone, and deletes only rows that pgbench does not write.
package Torture::Accident;

use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Torture::Util qw(count complain outcome trace);

sub _summary
{
	my ($payer, $payee) = @_;

	return
	  "SELECT sum(balance), md5(string_agg(id || name, '' ORDER BY id, name))
		FROM (SELECT * FROM $payer UNION ALL SELECT * FROM $payee) both_tables";
}

my $summary = _summary(qw(payer payee));

# Commits the accident.
sub new
{
	my ($class, $node) = @_;
	my $self = bless { node => $node, sound => sql($node, $summary) }, $class;
	my $some = 'id % 3 = ' . int rand 3;

	$self->{start} = mark($node);
	$self->{xid} = sql(
		$node,
		"BEGIN; LOCK payer; UPDATE payer SET name = 'wrong' WHERE $some;
		 DELETE FROM payee WHERE id > 100 AND $some;
		 INSERT INTO payee VALUES (1000, 'wrong', 0);
		 SELECT pg_current_xact_id()::xid; COMMIT");
	$self->{damaged} = sql($node, $summary);
	return $self;
}

# The tables as they were before it.
sub check_past
{
	my ($self) = @_;
	my $past = sql(
		$self->{node},
		_summary(
			map { "slotctl.as_of(NULL::$_, '$self->{start}')" }
			  qw(payer payee)));

	return complain('a wrong answer',
		"as_of $self->{start} gives $past instead of $self->{sound}")
	  if $past ne $self->{sound};
	return count('exact answers: as_of beside writers');
}

# Tries the undo, as a call or as a script, and runs a function meanwhile.
# Returns the SQLSTATE and the messages.
sub undo
{
	my ($self, $session, $meanwhile) = @_;
	my $arguments = "'$self->{start}', xids => '{$self->{xid}}'";
	my $sql = pick(
		("SELECT slotctl.flashback($arguments)") x 2,
		"SELECT slotctl.flashback($arguments, on_conflict => 'skip')",
		"SELECT slotctl.undo($arguments) \\gexec\n");

	trace $sql;
	my (undef, $messages, $error) = outcome($session, $sql, $meanwhile);

	return ($error, "$sql\n$messages");
}

# The undo has happened wholly or not at all, and has lost no other write.
sub is_undone
{
	my ($self) = @_;
	my $now = sql($self->{node}, $summary);

	return 0 if $now eq $self->{damaged};
	complain('an undo leaves wrong rows', "$now instead of $self->{sound}")
	  if $now ne $self->{sound}
	  or $now !~ /^0\|/;
	return count('accidents undone');
}

1;
