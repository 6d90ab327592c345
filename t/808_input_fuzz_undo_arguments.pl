# ignore_columns, matching and on_conflict mean what the server's own parse_ident
# and @> make of them, or are refused.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Fuzz qw(rounds mutate literal sqlstate);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main');
my $session = session($node);

$session->query(<<'SQL');
CREATE TABLE t (id int PRIMARY KEY, a int, "A.b" text, j jsonb, n numeric[]);
INSERT INTO t VALUES (1, 1, 'x', '{"k": [1, {"m": null}]}', '{1.0,2}'), (2, NULL, '1', '"x"', '{}'),
                     (3, 1, NULL, '[1, "x"]', NULL), (4, 10, '', 'null', '{NULL}');
CREATE TABLE before AS TABLE t;
SQL
my $start = mark($node);
$session->query(
	q{UPDATE t SET a = id, "A.b" = 'y';
	  CREATE TABLE logged AS SELECT * FROM slotctl.changes('} . $start . "')");

# Undoes the update with one more argument, looks, and rolls back.  Returns the
# SQLSTATE and what was seen.
sub try_undo
{
	my ($argument, $value, $look) = @_;
	my ($output, $messages) = $session->attempt(
		"BEGIN; SELECT FROM slotctl.flashback('$start', tables => '{t}', $argument => $value);
		 $look; ROLLBACK");

	return (sqlstate($messages), $output);
}

# Tries valid values and damaged ones.  The judge gets a value, and returns
# what is wrong or nothing, and then the outcome.
sub fuzz
{
	my ($argument, $valid, $judge) = @_;
	my (@wrong, %outcomes);

	for my $value (@$valid, map { mutate(pick(@$valid)) } 1 .. rounds(60))
	{
		my ($state, $is_right) = $judge->($value);

		push @wrong, literal($value) . ": $state" unless $is_right;
		$outcomes{ $state eq 'ok' }++;
	}
	is(join("\n", @wrong), '', "$argument means what it should");
	is(scalar keys %outcomes, 2, 'some were accepted, and some refused');
	return;
}

my %left_by = (a => 'f|t', 'A.b' => 't|f');
fuzz(
	'ignore_columns',
	[ 'a', ' A ', 't.a', '"A.b"', 'T . "A.b"', 'public.t.a' ],
	sub {
		my $name = literal(shift);
		my ($parts) = $session->attempt(
			"SELECT array_to_string(parse_ident($name), '|')");
		my ($column) = $parts =~ /\A(?:(?:public\|)?t\|)?(a|A\.b)\z/;
		my ($state, $restored) = try_undo(
			ignore_columns => "ARRAY[$name]",
			q{SELECT bool_and(t.a IS NOT DISTINCT FROM b.a), bool_and(t."A.b" IS NOT DISTINCT FROM b."A.b")
			  FROM t JOIN before b USING (id)});

		return ($state,
			  $column
			? $restored eq $left_by{$column}
			: $state =~ /^(?:42602|42703|42P01|3F000)$/ || 0);
	});

fuzz(
	'matching',
	[
		'{}',
		'[]',
		'{"a": 1}',
		'{"a": 1.0, "A.b": "x"}',
		'{"a": null}',
		'{"A.b": "1"}',
		'{"j": {"k": [{}]}}',
		'{"j": ["x"]}',
		'{"j": null}',
		'{"n": [1]}',
		'{"id": 4, "n": [null]}'
	],
	sub {
		my $object = literal(shift);
		my ($chosen) = $session->attempt(
			"SELECT 'ids', string_agg(new_row->>'id', ' ' ORDER BY new_row->'id')
			 FROM logged WHERE table_name = 't' AND (old_row @> $object OR new_row @> $object)
			 HAVING jsonb_typeof($object) = 'object'");
		my ($state, $undone) = try_undo(
			matching => $object,
			q{SELECT 'ids', string_agg(id::text, ' ' ORDER BY id) FROM t WHERE "A.b" IS DISTINCT FROM 'y'}
		);

		return ($state, $chosen ? $undone eq $chosen : $state =~ /^22/ || 0);
	});

fuzz(
	'on_conflict',
	[qw(error skip overwrite)],
	sub {
		my ($word) = @_;
		my ($state) = try_undo(on_conflict => literal($word), 'SELECT');

		return (
			$state,
			$state eq (
				$word =~ /\A\s*(?:error|skip|overwrite)\s*\z/ai
				? 'ok'
				: '22023'));
	});

done_testing();
