# What as_of() costs beside a plain scan, in time and in memory.
package Bench::AsOf;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Server;
use Bench::Undo;

my $runs = 5;

# Times writing every column out, with no client to wait for.
sub timed_rows
{
	my ($server, $source) = @_;

	return timed($server,
		"COPY (SELECT * FROM $source) TO '/dev/null';\nSELECT :ROW_COUNT");
}

# The changed rows are spread over all pages, so the WAL has an image of each.
sub million_rows
{
	my $server = Bench::Server->new('as_of');
	my $rows = scaled(1_000_000);

	$server->query(
		"CREATE TABLE saved AS
		 SELECT g id, g * 0.01 amount, now() placed_at, repeat(md5(g::text), 3) address
		 FROM generate_series(1, $rows) g;
		 CREATE TABLE orders AS TABLE saved;
		 ALTER TABLE orders ADD PRIMARY KEY (id);
		 VACUUM saved, orders;
		 CHECKPOINT");
	my $past = "slotctl.as_of(NULL::orders, '"
	  . $server->query('SELECT slotctl.mark()') . "')";
	$server->query('UPDATE orders SET amount = 0 WHERE id % 100 = 0');

	same(map { Bench::Undo::digest($server, $_) } $past, 'saved');
	report_slowdown(
		"as_of of $rows rows, 1% changed : a plain scan",
		race(
			$runs,
			sub { timed_rows($server, $past) },
			sub { timed_rows($server, 'saved') }),
		3);

	my ($count, $peak) =
	  Bench::Undo::watched($server, "SELECT count(*) FROM $past");
	same($count, $rows);
	report(
		work => "as_of of $rows rows, peak memory",
		ours => sprintf('%.0f MB', $peak),
		target => '< 256 MB',
		met => $peak < 256);
	return $server->remove;
}

1;
