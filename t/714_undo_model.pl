# One random transaction is undone among running writers, with each value of
# on_conflict.  The tables then agree with a model, and conflicts() has named
# exactly the rows that the model has in conflict.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main');
my $session = session($node);
my @writers = map { session($node) } 1 .. 2;
my @tables = qw(plain parted);
my $keys = 30;

# Running writers only move amounts between rows with keys from 1000 on, and
# count in column n, which nobody else sets.
$session->query(<<'SQL');
CREATE TABLE plain (id int PRIMARY KEY, a int, b int, n int DEFAULT 0);
CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE parted0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE stop ();
CREATE PROCEDURE work(first text, second text, id int) LANGUAGE plpgsql AS $$
BEGIN
	WHILE NOT EXISTS (TABLE stop) LOOP
		EXECUTE format('UPDATE %I SET n = n + 1 WHERE id = %s', first, id);
		PERFORM pg_sleep(0.002);
		EXECUTE format('UPDATE %I SET n = n - 1 WHERE id = %s', second, id);
		COMMIT;
		PERFORM pg_sleep(0.005);
	END LOOP;
END $$;
SQL

# The model maps "table id" to {a, b}.
my %rows;

# Changes a random row in the model.  Returns the row, what happened, and SQL.
sub change
{
	my ($may_insert) = @_;
	my ($table, $id) = (pick(@tables), 1 + int rand $keys);
	my $key = "$table $id";
	my $row = $rows{$key};

	if (not $row)
	{
		return unless $may_insert->($key);
		$rows{$key} = { a => 0, b => 0 };
		return ($key, 'insert', "INSERT INTO $table VALUES ($id, 0, 0);");
	}
	if (rand() < 0.2)
	{
		delete $rows{$key};
		return ($key, 'delete', "DELETE FROM $table WHERE id = $id;");
	}

	# Few values, so that some are changed and changed back.
	my $column = pick(qw(a b));
	my $value = ($row->{$column} + 1 + int rand 2) % 3;

	$rows{$key} = { %$row, $column => $value };
	return ($key, $column,
		"UPDATE $table SET $column = $value WHERE id = $id;");
}

sub shown
{
	return join "\n", sort map { "$_ $rows{$_}{a} $rows{$_}{b}" } keys %rows;
}

sub stored
{
	return join "\n", sort split /\n/, $session->query(
		join ' UNION ALL ',
		map {
			"SELECT concat_ws(' ', '$_', id, a, b) FROM $_ WHERE id < 1000"
		} @tables);
}

# Does what happened to a row later conflict with what the accident did to it?
sub is_conflict
{
	my ($accident, $later, $exists) = @_;

	return $exists if $accident->{ends_deleted};
	return 1 if $later->{delete};
	return $later->{a} || $later->{b} if $accident->{insert};
	return grep { $accident->{$_} and $later->{$_} } qw(a b);
}

sub trial
{
	my ($on_conflict, $way) = @_;
	my (%accident, %later, $sql);

	%rows = map { ($_ => { a => 1, b => 1 }) }
	  map {
		my $table = $_;
		map { "$table $_" } 1 .. $keys - 5
	  } @tables;
	$session->query(
		join '',
		'DELETE FROM stop;',
		(   map {
				"TRUNCATE $_; INSERT INTO $_ SELECT g, 1, 1 FROM generate_series(1, $keys - 5) g;
			 INSERT INTO $_ VALUES (1000, 1, 1), (1001, 1, 1);"
			} @tables),
		'CHECKPOINT');
	my %before = %rows;
	my $start = mark($node);

	$writers[0]->start("CALL work('plain', 'parted', 1000)");
	$writers[1]->start("CALL work('parted', 'plain', 1001)");

	$sql = join '', map { "UPDATE $_ SET a = 9 WHERE id >= 1000;" } @tables;
	for (1 .. 50)
	{
		my ($key, $what, $statement) = change(sub { 1 });

		$accident{$key}{$what} = 1;
		$accident{$key}{ends_deleted} = $what eq 'delete';
		$sql .= $statement;
	}

	# The accident itself must not deadlock with the writers.
	my ($xid, $messages);
	do
	{
		($xid, $messages) = $session->attempt(
			"BEGIN; SET LOCAL lock_timeout = '50ms'; $sql SELECT pg_current_xact_id()::xid; COMMIT"
		);
	} while ($messages =~ /55P03/);

	# A key that is in use again stays an error for overwrite.
	$sql = '';
	for (1 .. 25)
	{
		my ($key, $what, $statement) =
		  change(sub { $on_conflict ne 'overwrite' or not $accident{ $_[0] } }
		  ) or next;

		$later{$key}{$what} = 1;
		$sql .= $statement;
	}
	$session->query($sql);

	my $chosen = "'$start', xids => '{$xid}'";
	my %conflicts = map { $_ => 1 }
	  grep { is_conflict($accident{$_}, $later{$_} // {}, $rows{$_}) }
	  keys %accident;
	my $name = "$on_conflict by $way";

	is( $session->query(
			"SELECT DISTINCT rtrim(table_name, '01') || ' ' || (key->>'id') COLLATE \"C\"
			 FROM slotctl.conflicts($chosen) ORDER BY 1"),
		join("\n", sort keys %conflicts),
		"$name: conflicts() names the rows");

	my $call = "($chosen, on_conflict => '$on_conflict')";
	(my $script, $messages) = $session->attempt("SELECT slotctl.undo$call")
	  if $way eq 'script';
	(undef, $messages) =
	  $session->attempt($script // "SELECT slotctl.flashback$call")
	  if $way ne 'script' or $messages eq '';

	$session->query('INSERT INTO stop DEFAULT VALUES');
	is(join('', map { ($_->finish)[1] } @writers),
		'', "$name: no writer fails");

	my $fails = $on_conflict eq 'error' && %conflicts;
	my $count = keys %conflicts;
	like(
		$messages,
		$fails   ? qr/ERROR:  (55000: conflict|23505)/
		: $count ? qr/NOTICE: .* $count rows? in conflict/
		: qr/^$/,
		"$name: the message");

	for my $key ($fails ? () : keys %accident)
	{
		next if $conflicts{$key} and $on_conflict eq 'skip';
		if    (not $before{$key}) { delete $rows{$key} }
		elsif ($accident{$key}{delete} or not $rows{$key})
		{
			$rows{$key} = $before{$key};
		}
		else
		{
			$rows{$key} = {
				%{ $rows{$key} },
				map { $_ => 1 } grep { $accident{$key}{$_} } qw(a b)
			};
		}
	}
	is(stored(), shown(), "$name: the rows");
	is( $session->query(
			'SELECT sum(n), max(a) FROM (TABLE plain UNION ALL TABLE parted) t WHERE id >= 1000'
		),
		$fails ? '0|9' : '0|1',
		"$name: the rows of the writers");
	return;
}

for my $on_conflict (qw(error skip overwrite))
{
	trial($on_conflict, $_) for (qw(flashback script)) x 2;
}

done_testing();
