# A slot that is dropped while we write a file beside it leaves nothing behind.
use strict;
use warnings FATAL => 'all';

use Fcntl            qw(O_NONBLOCK O_RDWR S_IRWXU);
use POSIX            qw(mkfifo);
use SlotCtl::Process qw(has_proc);
use SlotCtl::Test;
use Test::More;

plan skip_all => 'needs /proc' unless has_proc();

my $node = start_node('main');
my $directory = $node->data_dir . '/pg_replslot';
my ($writer, $dropper) = map { session($node) } 1, 2;

sql($node,
	"SELECT pg_create_logical_replication_slot('s', 'test_decoding');
	 CREATE TABLE t (id int)");
mark($node);

# An advance writes its file after it has released the slot.  With a full pipe
# in place of the temporary file, it stops there until we read.
my $pid = $writer->pid;
my $path = "$directory/s/pg_slotctl_offered.$pid";
mkfifo($path, S_IRWXU) or die "could not make $path: $!";
sysopen my $pipe, $path, O_RDWR | O_NONBLOCK
  or die "could not open $path: $!";
1 while syswrite $pipe, 'x' x 4096;
$writer->start(
	"SELECT FROM pg_replication_slot_advance('s', pg_current_wal_lsn())");
await(
	'the writer has opened the pipe',
	sub {
		grep { (readlink() // '') =~ /pg_slotctl_offered/ }
		  glob "/proc/$pid/fd/*";
	});

$dropper->start("SELECT FROM pg_drop_replication_slot('s')");
await(
	'the drop waits or ends',
	sub {
		$dropper->has_answered(0)
		  or sql($node,
			'SELECT wait_event FROM pg_stat_activity WHERE pid = '
			  . $dropper->pid) eq 'ReplicationSlotAllocation';
	});
ok(-d "$directory/s", 'the directory stays while a file is being written');

sysread $pipe, my $filling, 65536;
is(($_->finish)[1], '', 'neither side complains') for $writer, $dropper;
is_deeply([ glob "$directory/s*" ], [], 'then it goes');

done_testing();
