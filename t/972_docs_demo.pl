# The statements of "make demo" run, and show what they claim to.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main', extension => 0);
my $output =
  sql($node, join '', map { slurp_file($_) } sort glob 'demo/*.sql');

is_deeply(
	[ $output =~ /\|table public\.orders: (.*)/g ],
	[
		"INSERT: id[integer]:2 item[text]:'bellows'",
		"INSERT: id[integer]:3 item[text]:'chisel'",
		"UPDATE: id[integer]:1 item[text]:'big anvil'",
		'DELETE: id[integer]:2',
		"INSERT: id[integer]:4 product[text]:'drill'"
	],
	'the changes after the past time come back');
like(
	$output,
	qr/^3\n1\|Ada\|120.00\n2\|Grace\|75.50\n3\|Edsger\|0.00\n4\|Barbara\|10.00\z/m,
	'so do the deleted rows of a plain table');
is(slot_names($node), '', 'the demo drops its slots');

done_testing();
