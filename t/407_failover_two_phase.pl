# A transaction prepared before a failover and committed after it comes once.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use Test::More;

my ($old, $new) = start_pair('prepared');
my $read = sub {
	return sql(
		$_[0],
		"SELECT string_agg(split_part(data, ' ', 1), ' ')
		 FROM pg_logical_slot_get_changes('$_[1]', NULL, NULL, 'skip-empty-xacts', '1')"
	);
};

make_slot($old, $_, 'false', 'true') for qw(read unread);
sql($old, "BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'g'");
is($read->($old, 'read'), 'BEGIN table PREPARE', 'the prepare is read');
mark($old);
wait_for_sync($old, $new, $_) for qw(read unread);
fail_over($old, $new);

sql($new, "COMMIT PREPARED 'g'");
is($read->($new, 'read'), 'COMMIT', 'then only its commit');
is( $read->($new, 'unread'),
	'BEGIN table PREPARE COMMIT',
	'an unread slot has both');
is(consume($new, 'cdc'), '1', 'and a plain one the whole transaction');

done_testing();
