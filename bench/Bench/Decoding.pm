# Reading a range, against wal2json on an ordinary slot and against ourselves.
#
# A timed query counts the values in each column that it asks for.  The values
# themselves are compared apart from that, which costs more than making them.
package Bench::Decoding;

use strict;
use warnings FATAL => 'all';

use Bench::Measure;
use Bench::Window;

my $runs = 3;
my %identity = (keyed => 'DEFAULT', whole => 'FULL');
my @columns =
  qw(commit_lsn commit_time xid change_no lsn schema_name table_name
  op old_row new_row redo_sql undo_sql note);
my $gigabytes = 0.1;
my $compared_gigabytes = 0.016;

sub server { return Bench::Window::shared()->server }
sub range  { return Bench::Window::shared()->range(@_) }

# A contender that reads these columns of a source, and answers with the count.
sub reader
{
	my ($setting, $source, @wanted) = @_;
	my $counts = join ', ', map { "count($_)" } @wanted;

	return sub {
		my $run =
		  timed(server,
			"SET $setting; SELECT count(*), $counts FROM $source");

		server->query('RESET ALL');
		$run->{answer} =~ s/\|.*//;
		return $run;
	};
}

sub decoders { return "slotctl.max_parallel_decoders = $_[0]" }

sub changes
{
	my ($schema, $size, $table) = @_;
	my ($start, $end) = range($schema, $size);

	return "slotctl.changes('$start', '$end'"
	  . ($table ? ", '{$schema.$table}')" : ')');
}

sub wal2json
{
	my ($schema, $size, $table) = @_;
	my (undef, $end) = range($schema, $size);

	return "pg_logical_slot_peek_changes('${schema}_wal2json', '$end', NULL,
		'format-version', '2', 'include-transaction', 'false'"
	  . ($table ? ", 'add-tables', '$schema.$table')" : ')');
}

# With this much memory, the server need not write wal2json's rows to a file.
sub peer { return reader("work_mem = '2GB'", wal2json(@_), 'data') }

# The rows of wal2json in the shape of ours, numbered as n.
sub wal2json_rows
{
	my @source = @_;
	my $object = "SELECT jsonb_object_agg(c->>'name', CASE c->>'name'
		WHEN 'placed_at' THEN to_jsonb((c->>'value')::timestamptz) ELSE c->'value' END)";

	return
	  "(SELECT n, lsn, doc->>'table' table_name, lower(doc->>'action') op,
			($object FROM jsonb_array_elements(doc->'identity') c) old_row,
			($object FROM jsonb_array_elements(doc->'columns') c) new_row
		FROM @{[ wal2json(@source) ]} WITH ORDINALITY w(lsn, xid, data, n),
			LATERAL (SELECT data::jsonb doc OFFSET 0) d) w";
}

# Do we give the rows that wal2json gives, in its order?  Under DEFAULT identity
# it has only the key of an old row.
sub compare_rows
{
	my ($schema, $table) = @_;
	my @source = ($schema, $compared_gigabytes, $table);
	my $old_row = $schema eq 'whole' ? 'old_row' : "old_row->'id'";
	my $digest = "SELECT count(*), md5(string_agg(
		concat_ws(' ', lsn, table_name, left(op, 1), $old_row, new_row), '')) FROM";

	return same(map { server->query("$digest $_") } changes(@source),
		wal2json_rows(@source));
}

# Does redo_sql, run on empty tables, leave the last rows that wal2json gives?
sub compare_redo
{
	my ($schema) = @_;
	my @source = ($schema, $compared_gigabytes / 4);
	my $digest = 'SELECT count(*), sum(hashtext(new_row::text)) FROM';
	my $replayed = server->query(
		"BEGIN;
		 CREATE TEMP TABLE orders (LIKE $schema.orders INCLUDING ALL);
		 DO \$\$ DECLARE s text; BEGIN
			FOR s IN SELECT redo_sql FROM @{[ changes(@source, 'orders') ]} LOOP
				EXECUTE replace(s, '$schema.', 'pg_temp.');
			END LOOP;
		 END \$\$;
		 $digest (SELECT to_jsonb(orders) new_row FROM orders) o;
		 ROLLBACK");
	my $expected = server->query(
		"$digest (SELECT DISTINCT ON (coalesce(new_row, old_row)->'id') new_row
				  FROM @{[ wal2json_rows(@source, 'orders') ]}
				  ORDER BY coalesce(new_row, old_row)->'id', n DESC) o
		 WHERE new_row IS NOT NULL");

	return same($replayed, $expected);
}

# The peer's seconds serve more than one row, so both of ours run beside it.
my %against_wal2json;

sub against_wal2json
{
	my ($schema) = @_;
	my $changes = changes($schema, $gigabytes);

	return @{
		$against_wal2json{$schema} //= [
			race(
				$runs,
				peer($schema, $gigabytes),
				reader(decoders(1), $changes, 'redo_sql'),
				reader(decoders(1), $changes, @columns))
		]
	};
}

sub redo_sql
{
	for my $schema (qw(keyed whole))
	{
		my ($peer, $ours) = against_wal2json($schema);

		compare_redo($schema);
		report_speedup("redo_sql, $identity{$schema} identity : wal2json",
			$ours, $peer, 3);
	}
	return;
}

sub every_column
{
	for my $schema (qw(keyed whole))
	{
		my ($peer, undef, $ours) = against_wal2json($schema);

		compare_rows($schema);
		report_speedup("every column, $identity{$schema} identity : wal2json",
			$ours, $peer, $schema eq 'keyed' ? 3 : 1.5);
	}
	return;
}

sub one_table
{
	my @source = (keyed => $gigabytes, 'refunds');

	compare_rows(keyed => 'refunds');
	return report_speedup(
		'every column, 1% of the rows : wal2json add-tables',
		race(
			2 * $runs + 1,
			reader(decoders(1), changes(@source), @columns),
			peer(@source)),
		1.5);
}

sub two_decoders
{
	my ($start, $end) = range(keyed => $gigabytes);
	my %work = (
		'every column' => [ changes(keyed => $gigabytes), @columns ],
		decode =>
		  [ "(SELECT (slotctl.decode('$start', '$end')).data) d", 'data' ]);

	for my $name (sort keys %work)
	{
		my ($source, @wanted) = @{ $work{$name} };
		my $digest =
		  "SELECT sum(hashtext(concat(n, @{[ join ', ', @wanted ]})))
			FROM (SELECT row_number() OVER () n, * FROM $source) r";

		same(map { server->query('SET ' . decoders($_) . "; $digest") } 1, 2);
		report_speedup(
			"$name, two decoders : one",
			race(
				3 * $runs, map { reader(decoders($_), $source, @wanted) } 2,
				1),
			1.4);
	}
	return;
}

sub first_rows
{
	my ($start, $end) = range(keyed => $gigabytes);
	my $all = join ', ', @columns;
	my $log =
	  "slotctl.change_log WHERE commit_lsn >= '$start' AND commit_lsn < '$end'";
	my $whole = repeat($runs, reader(decoders(2), $log, @columns));
	my $size = server->megabytes_between($start, $end);
	my $window = server->megabytes_between(Bench::Window::shared()->fill);
	my ($limited, $unbounded) = race(
		3 * $runs,
		sub { timed(server, "SELECT $all FROM $log LIMIT 10") },
		sub {
			timed(server,
				"SELECT $all FROM slotctl.change_log WHERE op <> 'ddl' LIMIT 10"
			);
		});

	report_slowdown("change_log LIMIT 10, $size MB : all $size MB",
		$limited, $whole, 0.05);
	report_slowdown("change_log LIMIT 10, $window MB : all $size MB",
		$unbounded, $whole, 0.05);
	return;
}

1;
