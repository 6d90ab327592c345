# The examples of docs/reference.md run, and it and the comments cover what is installed.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_sql unread_blocks);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/reference.md';
my $text = slurp_file($doc);
my $node = start_node('main');

# The examples share psql variables, and so one session.
my @headings = ('Time', 'Slots', 'Reading a slot', 'Ranges', 'Failover');
my $transaction = "BEGIN\ntable public.notes: INSERT: id[integer]:1\nCOMMIT";
is( sql($node, join '', map { doc_sql($doc, $_) } @headings),
	"t\naudit\n3\n$transaction\n$transaction\n\naudit|created",
	'the examples give what they should');
is_deeply([ unread_blocks($doc, 'sql') ], [], 'every example has been run');

# Row types and their arrays come with a relation, and need no comment.
my $members = "
	SELECT classid, objid FROM pg_depend
	WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_slotctl')
		AND NOT (classid = 'pg_type'::regclass AND objid IN
			(SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE typrelid <> 0))
	UNION
	SELECT tableoid, oid FROM pg_class WHERE relnamespace = 'slotctl'::regnamespace";
my $uncommented = "
	SELECT pg_describe_object(classid, objid, 0) FROM ($members) m
	WHERE (classid, objid) NOT IN (SELECT classoid, objoid FROM pg_description WHERE objsubid = 0)";
is(sql($node, $uncommented), '', 'every object has a comment');
is( sql($node,
		"BEGIN; COMMENT ON FUNCTION slotctl.mark IS NULL; $uncommented"),
	'function slotctl.mark()',
	'and one without would be found');

# Most names are also words, so a name counts only as code or a heading, and
# only on a page, or in a section of the reference, that names its function
# or view.
my @sections =
  map { join ' ', s/^```.*?^```$//gmsr =~ /(`[^`]+`|^## .*)/gm }
  split(/^## /m, $text),
  map { slurp_file("docs/$_.md") } qw(flashback undo);
my @names = split /\n/, sql(
	$node, "
	SELECT proname || ' ' || unnest(proname::text || proargnames) FROM pg_proc p
	WHERE pronamespace = 'slotctl'::regnamespace AND obj_description(p.oid, 'pg_proc') !~ '^internal'
	UNION
	SELECT relname || ' ' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	WHERE relnamespace = 'slotctl'::regnamespace AND relkind <> 'i' AND attnum > 0
		AND obj_description(c.oid, 'pg_class') !~ '^internal'");
is( join(', ', grep { !is_documented(split) } @names, 'seek_slot lag_bytes'),
	'seek_slot lag_bytes',
	'every function, argument, view and column is documented, unlike a made-up one'
);

my @settings = split /\n/,
  sql($node,
	"SELECT substr(name, 9) FROM pg_settings WHERE name ~ '^slotctl\\.'");
my ($table) = $text =~ /^## Settings\n(.*?)^## /ms;
is_deeply(
	[ sort $table =~ /^\| `(\w+)` \|/gm ],
	[ sort @settings ],
	'the table of settings has a row for each, and no other');
for my $name (@settings)
{
	my ($default, $least) = $table =~ /^\| `$name` \|([^|]*)\|([^|]*)\|/m
	  or next;

	tr/` //d for $default, $least;
	my ($boot, $min, $unit) = split /\|/,
	  sql(
		$node,
		"SELECT boot_val, min_val, unit FROM pg_settings WHERE name = 'slotctl.$name'"
	  ),
	  -1;
	is_deeply(
		[ map { in_base_unit($_) } $default, $least ],
		[ map { in_base_unit($_ . $unit) } $boot, $min ],
		"the default and minimum of $name");
}

done_testing();

sub is_documented
{
	my ($object, $name) = @_;

	return grep { /\b$object\b/ && /\b$name\b/ } @sections;
}

sub in_base_unit
{
	my ($value) = @_;
	my %factor = (
		kB => 1,
		MB => 1024,
		GB => 1024**2,
		ms => 1,
		s => 1000,
		min => 60_000,
		h => 3_600_000,
		d => 86_400_000);

	return $value =~ /^(\d+)([a-zA-Z]+)$/ ? $1 * $factor{$2} : $value;
}
