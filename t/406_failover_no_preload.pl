# import_slots() across timelines on servers that never preloaded the library.
use strict;
use warnings FATAL => 'all';

use SlotCtl::Failover;
use SlotCtl::Test;
use PostgreSQL::Test::Utils;
use SlotCtl::Docs qw(doc_blocks);
use Test::More;

my $old = start_node(
	'old',
	preload => 0,
	conf => 'wal_keep_size = 64MB');
sql($old, 'CREATE TABLE t (id int)');
my $new = start_standby('new', $old);

make_slot($old, 'cdc');
my $open = session($old);
$open->query('BEGIN; INSERT INTO t VALUES (2)');
insert($old, 1);
consume($old, 'cdc');
my $state = export_slots($old);
$open->query('COMMIT');
catch_up($old, $new);
like(
	import_slots($new, $state =~ s/"cdc"/"early"/r),
	major() >= 16 ? qr/created/ : qr/refused.*after promotion/,
	'on a standby, only if the server guards the slot');

fail_over($old, $new);
insert($new, 3);
like(import_slots($new, $state), qr/^cdc\|created/, 'after promotion');
is(consume($new, 'cdc'), '2 3', 'it is exact across the switchpoint');

# The documented scripts, for a slot of the promoted server itself.
insert($new, 4);
local @ENV{qw(PRIMARY PROMOTED)} = ($new->connstr('postgres')) x 2;
my $dir = PostgreSQL::Test::Utils::tempdir();
my ($save, $restore) = doc_blocks('docs/failover.md', 'Other HA tools', 'sh');
command_ok([ 'sh', '-c', "cd $dir && $save" ], 'the script saves the slots');
sql($new, "SELECT pg_drop_replication_slot('cdc')");
command_ok([ 'sh', '-c', "cd $dir && $restore" ], 'and imports them');
is(consume($new, 'cdc'), '4', 'where they were');

sql($new, 'ALTER TABLE t RENAME id TO n; VACUUM pg_attribute');
sql($new,
	"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
like(
	import_slots($new, $state),
	qr/^cdc\|refused/,
	'not after DDL on the table');
is(slot_names($new), '', 'which leaves no slot');

done_testing();
