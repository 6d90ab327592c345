# Time during which the server was down does not count against
# history_retention.
use strict;
use warnings FATAL => 'all';

use POSIX qw(ceil);
use SlotCtl::Test;
use Test::More;
use Time::HiRes qw(time);

my $node = start_node('main', conf => 'slotctl.mark_interval = 1h');

sql($node, 'CREATE TABLE t (id int)');
my $first = mark($node);
my $marked_at = time;
sql($node, 'INSERT INTO t VALUES (1)');
mark($node);

# Two outages, which together are longer than what is left of the retention.
my ($retention, $downtime) = (0, 0);
for my $mode (qw(fast immediate))
{
	$node->stop($mode);
	my $stopped_at = time;
	await('the outage is over', sub { time > $stopped_at + 2 });
	$downtime += time - $stopped_at;
	if ($mode eq 'immediate')
	{
		$retention = ceil(time - $marked_at - $downtime) + 3;
		$node->append_conf('postgresql.conf',
			"slotctl.history_retention = $retention");
	}
	$node->start;
	mark($node);
}

# A slow machine can only make us see this later.
wait_until($node, "SELECT oldest_lsn > '$first' FROM slotctl.history");
cmp_ok(time - $marked_at - $downtime,
	'>=', $retention, 'a mark ages out after that much uptime');
is(sql($node, 'SELECT limited_by FROM slotctl.history'),
	'retention', 'and the view names the retention');

done_testing();
