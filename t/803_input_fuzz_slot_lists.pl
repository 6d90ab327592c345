# Any text in the settings that list slots is refused or does no harm, and a
# valid filter chooses the slots that it should.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Fuzz qw(rounds mutate literal sqlstate);
use SlotCtl::Test;
use Test::More;

seed();
my $node = start_node('main');
my $session = session($node);
my %plugin_of = (
	a => 'pgoutput',
	ab => 'test_decoding',
	a_b => 'pgoutput',
	aab => 'test_decoding',
	b1 => 'test_decoding');
my @slots = sort keys %plugin_of;

$session->query(
	"SELECT pg_create_logical_replication_slot('$_', '$plugin_of{$_}')")
  for @slots;

# A pattern for LIKE, and the same as a regular expression.
sub random_pattern
{
	my @parts = map { pick(qw(a a b 1 % % _ \\_)) } 0 .. rand 3;
	my %meaning = ('%' => '.*', '_' => '.', '\\_' => '_');
	my $regex = join '', map { $meaning{$_} // $_ } @parts;

	return (join('', @parts), qr/^$regex$/);
}

# An item of a filter, and the slots that it chooses.
sub random_item
{
	my $name = pick(@slots, 'other');
	my $plugin = pick(qw(pgoutput test_decoding other));
	my ($pattern, $regex) = random_pattern();

	return pick(
		[ pick($name, uc $name, "name:$name", qq{"$name"}), $name ],
		[ "plugin:$plugin", grep { $plugin_of{$_} eq $plugin } @slots ],
		([ "name_like:$pattern", grep { /$regex/ } @slots ]) x 2);
}

sub alter_system
{
	my ($name, $value) = @_;

	return sqlstate(
		(   $session->attempt(
				"ALTER SYSTEM SET slotctl.$name = " . literal($value)))[1]);
}

# The slots that the worker takes as chosen with the present settings.
sub chosen
{
	set_config($node);
	return $session->query(
		"SELECT FROM slotctl.mark();
		 SELECT string_agg(slot_name, ' ' ORDER BY slot_name)
		 FROM slotctl.carried_slots WHERE chosen");
}

for (1 .. rounds(8))
{
	my @items = map { random_item() } 0 .. rand 3;
	my $filter = join pick(',', ' , '), map { $_->[0] } @items;
	my %wanted = map { $_ => 1 } map { @$_[ 1 .. $#$_ ] } @items;

	alter_system(synchronize_slot_names => $filter);
	is(chosen(), join(' ', grep { $wanted{$_} } @slots), $filter);
}

# No physical slot has flushed anything, so the view names all that a pattern
# stands for.
my @standbys = qw(aa abb b_a);
$session->query("SELECT pg_create_physical_replication_slot('$_')")
  for @standbys;
$session->query('CREATE TABLE t ()');
for (1 .. rounds(8))
{
	my ($pattern, $regex) = random_pattern();

	alter_system(standby_slot_names => "name_like:$pattern");
	set_config($node);
	my $reason =
	  $session->query(
		"SELECT reason FROM slotctl.slots WHERE slot_name = 'a'");

	is( join(' ', sort $reason =~ /slot "(\w+)" has flushed/gi),
		join(' ', grep { /$regex/ } @standbys),
		"standbys like $pattern");
}

for my $setting (qw(synchronize_slot_names standby_slot_names))
{
	my %outcomes;

	for my $round (1 .. rounds(300))
	{
		my $valid = join ', ', map { random_item()->[0] } 0 .. rand 3;

		$outcomes{ alter_system($setting, mutate($valid)) }++;
		next if $round % 100;
		chosen();
		$session->query('SELECT * FROM slotctl.slots');
	}

	# The server refuses a line break by itself.
	delete $outcomes{'0A000'};
	is(join(' ', sort keys %outcomes),
		'22023 ok', "damaged values of $setting are refused or work");
}

is(alter_system(synchronize_slot_names => 'name_like:' . '%' x 245),
	'ok', 'an item of 255 bytes is accepted');
is(chosen(), "@slots", 'and works');
fails_with(
	$node,
	"ALTER SYSTEM SET slotctl.synchronize_slot_names = 'a, name_like:"
	  . '%' x 246 . "'",
	'22023',
	qr/longer than 255 bytes/,
	'one of 256 is refused');

done_testing();
