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

sub save_rows
{
	my ($server, $rows) = @_;

	return $server->query(
		"DROP TABLE IF EXISTS saved; CREATE TABLE saved AS
		 SELECT g id, g * 0.01 amount, now() placed_at, repeat(md5(g::text), 3) address
		 FROM generate_series(1, $rows) g;
		 VACUUM ANALYZE saved");
}

# Damages a new copy of the saved rows.  Returns the range of the accident.
sub damage
{
	my ($server, $accident) = @_;

	$server->query(
		'DROP TABLE IF EXISTS damaged; CREATE TABLE damaged AS TABLE saved;
		 ALTER TABLE damaged ADD PRIMARY KEY (id); VACUUM ANALYZE damaged; CHECKPOINT'
	);
	my $start = $server->query('SELECT slotctl.mark()');

	$server->query($accident);
	return "'$start', '" . $server->now . "'";
}

# Times a repair, which is a function of the range.  The answer is the table.
sub timed_repair
{
	my ($server, $accident, $repair) = @_;
	my $run = timed($server, $repair->(damage($server, $accident)));

	return { %$run, answer => Bench::Undo::digest($server, 'damaged') };
}

sub repair
{
	my $server = Bench::Server->new('repair');
	my $rows = scaled(1_000_000);

	save_rows($server, $rows);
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

sub transaction_size
{
	my $server = Bench::Server->new('transaction');
	my @seconds;

	for my $rows (map { $_ * scaled(200_000) } 10, 1)
	{
		save_rows($server, $rows);
		my $range = damage($server, $accidents{UPDATE}[0]);

		push @seconds, repeat(
			$runs,
			sub {
				my $run = timed($server,
					"SELECT count(*) FROM (SELECT slotctl.undo($range) line) script WHERE line ^@ 'DO'"
				);

				same($run->{answer}, $rows);
				return $run;
			});
	}
	report_slowdown('undo, one transaction at ten times the size',
		@seconds, 12);
	return $server->remove;
}

# The transaction is the one that inserted a refund halfway through the range.
# Its orders have been changed since, so only the refund is undone.
sub by_xids
{
	my $window = Bench::Window::shared();
	my $server = $window->server;
	my ($start, $end) = $window->range(keyed => 1);
	my ($middle) = reverse $window->range(keyed => 0.5);
	my ($xid, $commit) = split /\|/,
	  $server->query(
		"SELECT xid, commit_lsn FROM slotctl.changes('$middle', '$end', '{keyed.refunds}') LIMIT 1"
	  );
	my $undo = sub {
		my ($range) = @_;

		return sub {
			timed($server,
				"BEGIN; SELECT slotctl.flashback($range, '{keyed.refunds}', '{$xid}'); ROLLBACK"
			);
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
