# Twin tables, for checking old rows that were rebuilt from page images against
# those that the server logged.  Schema "whole" has the twins with REPLICA
# IDENTITY FULL, schema "plain" the others.  Functions take a SlotCtl::Session.
package SlotCtl::Twins;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use Test::More;

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(prepare_twins create_twins on_twins same_old_rows);

# Makes the two schemas, and noise(seed, n): n characters that do not compress.
sub prepare_twins
{
	my ($session) = @_;

	$session->query(<<'SQL');
CREATE SCHEMA whole;
CREATE SCHEMA plain;
CREATE FUNCTION public.noise(seed int, n int) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT left(string_agg(md5(seed || '.' || i), ''), n)
      FROM generate_series(0, n / 32) i $$;
SQL
	return;
}

# Runs statements once in each schema.
sub on_twins
{
	my ($session, $sql) = @_;

	return $session->query(
		join('',
			map { "SET search_path = $_, public;\n$sql;\n" } qw(whole plain))
		  . 'RESET search_path');
}

# Runs statements that create tables in each schema, and sets their identity.
sub create_twins
{
	my ($session, $sql) = @_;

	on_twins($session, $sql);
	$session->query(<<'SQL');
SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', oid::regclass)
FROM pg_class
WHERE relnamespace = 'whole'::regnamespace AND relkind = 'r' AND relreplident <> 'f'
\gexec
SQL
	return;
}

# One test that from $start on the twins had the same old rows, and at least
# one.  Rows are paired by their column "id" and their order.  Options:
#   rows => N            exactly so many
#   left_alone => 'col'  an update may lack this column and say so in its note,
#                        unless the new row's column "overwritten" is true
sub same_old_rows
{
	my ($session, $start, $name, %opt) = @_;
	my $spared = $opt{left_alone} // '';
	my ($rows, $wrong, $example) = split /\|/, $session->query(<<"SQL"), 3;
WITH c AS (
  SELECT schema_name, table_name, op, old_row, new_row, note, old_row->'id' AS id,
         row_number() OVER (PARTITION BY schema_name, table_name, old_row->'id'
                            ORDER BY commit_lsn, change_no) AS n
  FROM slotctl.changes('$start') WHERE op IN ('update', 'delete')
), pairs AS (
  SELECT w.old_row AS expected, p.old_row AS got, p.note,
         w.op = p.op AND
         (p.old_row = w.old_row AND p.note IS NOT DISTINCT FROM w.note OR
          p.op = 'update' AND p.old_row = w.old_row - '$spared' AND
          p.note ~ '$spared.*leaves alone' AND p.new_row->>'overwritten' = 'false') AS same
  FROM (SELECT * FROM c WHERE schema_name = 'whole') w
  FULL JOIN (SELECT * FROM c WHERE schema_name = 'plain') p USING (table_name, id, n)
)
SELECT count(*), count(*) FILTER (WHERE same IS NOT TRUE),
       min(format('expected %s, got %s, note: %s',
                  left(expected::text, 300), left(got::text, 300), note))
         FILTER (WHERE same IS NOT TRUE)
FROM pairs
SQL

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($wrong == 0 && $rows > 0 && $rows == ($opt{rows} // $rows),
		$name)
	  || diag "$wrong of $rows old rows differ: $example";
}

1;
