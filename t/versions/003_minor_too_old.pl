# On a minor release that is too old, the library does nothing and names the
# release that it needs.  This one was built to need minor release 99.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node(
	'main',
	install => "$ENV{SLOTCTL_WORK}/refusing$ENV{SLOTCTL_PREFIX}",
	extension => 0);
my $major = major();
my $needed = qr/needs PostgreSQL $major\.99 or a later minor release/;

like(slurp_file($node->logfile),
	$needed, 'the server starts, and its log names the release');
warns_with($node, 'CREATE EXTENSION pg_slotctl',
	'0A000', $needed, 'so does CREATE EXTENSION');
like(sql($node, 'SELECT state, detail FROM slotctl.history'),
	qr/^off\|.*$needed/, 'and the history view');

my $lsn = now_lsn($node);
fails_with($node, "SELECT * FROM slotctl.$_", '0A000', $needed, $_)
  for qw(slots change_log mark() enable_history() export_slots()),
  'lsn_at(now())', "import_slots('{}')",
  "create_slot('s', 'test_decoding', '$lsn')",
  "seek_slot('s', '$lsn')", "get_changes('s', NULL, NULL)",
  map { "$_('$lsn')" }
  qw(time_at consistent_point decode changes undo flashback);

is( sql($node,
		"SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'slotctl'"
	),
	0,
	'no worker runs');
is(sql($node, 'SELECT count(*) FROM pg_replication_slots'),
	0, 'and no slot was made');

done_testing();
