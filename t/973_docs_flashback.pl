# The example in docs/flashback.md gives what it claims to.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Docs qw(doc_blocks doc_sql unread_blocks);
use SlotCtl::Test;
use Test::More;

my $doc = 'docs/flashback.md';
my $node = start_node('main');

# The rows of the first tables shown under a heading, as "psql -At" has them.
sub shown
{
	my ($heading) = @_;
	my ($text) = doc_blocks($doc, $heading, 'text');

	return join "\n", map { s/^ +//r =~ s/ *\| */|/gr }
	  map { split /\n/ } $text =~ /^-[-+]*\n(.*?)$ (?:\n\n|\n\z)/gmsx;
}

sql($node, doc_sql($doc, 'Seeing and undoing changes') . 'CHECKPOINT');
my %time = ('2026-12-25 12:50:19+00' => sql($node, 'SELECT now()'));
sql($node, scalar doc_sql($doc, 'The accident'));

my $found = sql($node, scalar doc_sql($doc, 'Find the transaction', %time));
my %xid = (730 => $found =~ /\|(\d+)\|accounts\|update\|3$/m);
is( $found =~ s/^.*?\|\d+//gmr,
	shown('Find the transaction') =~ s/^.*?\|\d+//gmr,
	'the transactions');
is( sql($node, scalar doc_sql($doc, 'See what it did', %xid)),
	shown('See what it did'),
	'their rows');

# The time may contain the example's transaction ID.
my %arguments = ("'{730}'" => "'{$xid{730}}'", %time);
my ($statement) =
  (doc_blocks($doc, 'Or have it as a script', 'text'))[0] =~ /(UPDATE .*)/;
like(sql($node, scalar doc_sql($doc, 'Or have it as a script', %arguments)),
	qr/\Q$statement/, 'the script');
is(sql($node, scalar doc_sql($doc, 'Take it back', %arguments)),
	shown('Take it back'), 'the repair');
like(
	sql($node, scalar doc_sql($doc, 'change_log')),
	qr/Range Size: \d+ bytes\n *Tables: accounts/,
	'the plan');
is_deeply([ unread_blocks($doc, 'sql') ], [], 'no example is left out');

done_testing();
