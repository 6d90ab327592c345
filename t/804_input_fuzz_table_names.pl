# A table's name means what it does to the server.  Any other text chooses no
# table, and does not pass in silence.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Fuzz qw(rounds mutate literal sqlstate);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main', conf => 'slotctl.max_parallel_decoders = 1');
my $session = session($node);
my @tables = (
	qw(t tt "T" "t.t" "t""t" s.t "S".t),
	'"t t"', qq{"\x{e9}\x{4e2d}"}, 'x' x 63);

$session->query('CREATE SCHEMA s; CREATE SCHEMA "S"');
$session->query(
	'SELECT ' . literal("CREATE TABLE $_ (relid oid)") . ' \gexec')
  for @tables;
my $start = mark($node);
$session->query(
	"SELECT format('INSERT INTO %s VALUES (%s)', oid::regclass, oid)
	 FROM pg_class WHERE relkind = 'r' AND oid >= 16384 \\gexec");

my @valid = (@tables, 'public.t', ' postgres . s . T ', 'x' x 70);
my (%outcomes, @wrong);
for my $name (@valid, map { mutate(pick(@valid)) } 1 .. rounds(150))
{
	# To to_regclass(), these are OIDs and not names.
	next if $name =~ /\A(?:\d+|-)\z/;

	my $input = literal($name);
	my ($expected) = $session->attempt("SELECT to_regclass($input)::oid");
	my ($got, $messages) = $session->attempt(
		"SELECT new_row->>'relid' FROM slotctl.changes('$start', tables => ARRAY[$input])"
	);
	my ($outcome) = $messages =~ /(?:ERROR|WARNING):  (\w{5})/;

	$outcomes{ $outcome //= sqlstate($messages) }++;
	push @wrong, "$input: $got instead of $expected, $messages"
	  if $got ne $expected
	  or $outcome !~ ($expected ? qr/^ok$/ : qr/^(?:42602|42P01|0A000)$/);
}
note explain \%outcomes;
is($wrong[0], undef, 'names choose what to_regclass() finds');
ok($outcomes{$_}, "some ended with $_") for qw(ok 42602 42P01);

my $count = "SELECT count(*) FROM slotctl.changes('$start', tables => %s)";
is(sql($node, sprintf $count, "array_fill('t'::text, '{100000}')"),
	1, '100000 names are accepted');
fails_with(
	$node, sprintf($count, "array_fill('t'::text, '{100001}')"),
	'54000',
	qr/more than 100000/,
	'100001 are refused');
fails_with(
	$node, sprintf($count, "'{t,NULL}'"),
	'22004', qr/must not be null/,
	'so is a null');

done_testing();
