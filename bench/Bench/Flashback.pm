# flashback() against the repair that a saved copy of the table would allow, and
# how an undo's time depends on the size of a transaction and of a range.
package Bench::Flashback;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server;
use Bench::Undo;
use Bench::Window;

my $runs = 3;
my %accidents = (
	UPDATE => [
		'UPDATE damaged SET amount = 0',
		'UPDATE damaged d SET amount = s.amount FROM saved s WHERE s.id = d.id'
	],
	DELETE => [ 'DELETE FROM damaged', 'INSERT INTO damaged TABLE saved' ]);

# Runs a statement, and returns its range as two arguments.
sub range_of
{
	my ($server, $accident) = @_;
	my $start = $server->query('SELECT slotctl.mark()');

	$server->query($accident);
	return "'$start', '" . $server->now . "'";
}

# Damages a new copy of the saved rows, and times a repair, which is a function
# of the range.  The answer is the table.
sub timed_repair
{
	my ($server, $accident, $repair) = @_;

	$server->query(
		'DROP TABLE IF EXISTS damaged; CREATE TABLE damaged AS TABLE saved;
		 ALTER TABLE damaged ADD PRIMARY KEY (id); VACUUM ANALYZE damaged; CHECKPOINT'
	);
	my $run = timed($server, $repair->(range_of($server, $accident)));

	return { %$run, answer => Bench::Undo::digest($server, 'damaged') };
}

sub repair
{
	my $server = Bench::Server->new('repair');
	my $rows = scaled(1_000_000);

	$server->query('CREATE TABLE saved AS '
		  . Bench::Undo::rows($rows)
		  . '; VACUUM ANALYZE saved');
	for my $name (qw(UPDATE DELETE))
	{
		my ($accident, $by_hand) = @{ $accidents{$name} };

		report_slowdown(
			"flashback of $name, $rows rows : one statement",
			race(
				$runs,
				map {
					my $repair = $_;
					sub { timed_repair($server, $accident, $repair) }
				} sub { "SELECT slotctl.flashback($_[0])" },
				sub { $by_hand }),
			1.5);
	}
	return $server->remove;
}

# Times a query of an accident's range, which must count all the rows.
sub counting
{
	my ($server, $rows, $sql) = @_;

	return sub {
		my $run = timed($server, $sql);

		same($run->{answer}, $rows);
		return { %$run, answer => 'all' };
	};
}

# With default settings, only the larger size exceeds logical_decoding_work_mem.
# The sizes take turns, so that the machine's drift hits both alike.
sub transaction_size
{
	my $server = Bench::Server->new('transaction');
	my @sizes = map { $_ * scaled(100_000) } 10, 1;

	for my $name (qw(UPDATE DELETE))
	{
		my %contenders;

		for my $rows (@sizes)
		{
			my $table = lc "${name}_$rows";

			Bench::Undo::create_table($server, $table, $rows);
			my $range =
			  range_of($server, $accidents{$name}[0] =~ s/damaged/$table/r);

			push @{ $contenders{changes} },
			  counting($server, $rows,
				"SELECT count(old_row) FROM slotctl.changes($range)");
			push @{ $contenders{undo} },
			  counting($server, $rows,
				"SELECT count(*) FROM (SELECT slotctl.undo($range) line) script WHERE strpos(line, 'public.$table ') > 0 AND line ~ '^(DO|INSERT)'"
			  );
		}
		report_slowdown("$_, one $name of $sizes[0] rows : $sizes[1]",
			race($runs, @{ $contenders{$_} }), 12)
		  for qw(changes undo);
	}
	return $server->remove;
}

# The answer is the number of changes, and the table afterwards.  Taking the undo
# back leaves the rows as the accident did.
sub by_xids
{
	my $window = Bench::Window::shared();
	my $server = $window->server;
	my ($start, $end) = $window->range(keyed => 1);
	my $xid = $window->accident('keyed');
	my $commit = $server->query(
		"SELECT commit_lsn FROM slotctl.changes('$start', '$end') WHERE xid = '$xid' LIMIT 1"
	);
	my $undo = sub {
		my ($range) = @_;

		return sub {
			my $run = timed($server,
				"BEGIN; SELECT slotctl.flashback($range, xids => '{$xid}')");

			$run->{answer} .=
			  '|' . Bench::Undo::digest($server, 'keyed.refunds');
			$server->query('ROLLBACK');
			return $run;
		};
	};

	return report_slowdown(
		'flashback by xids in '
		  . $server->megabytes_between($start, $end)
		  . ' MB : exact bounds',
		race(
			7,
			$undo->("'$start', '$end'"),
			$undo->("'$commit', '$commit'::pg_lsn + 1")),
		2);
}

1;
