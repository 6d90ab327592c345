# The restore command gets the file names that its placeholders ask for, and
# damage to the extension's small files changes no answer.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SlotCtl::Archive
  qw(archive_node restore_command set_restore_command push_to_archive);
use SlotCtl::Fuzz   qw(rounds mutate);
use SlotCtl::Stream qw(receive);
use SlotCtl::Test;
use Test::More;

seed();
my $node = archive_node('main',
	conf => "slotctl.history_max_size = 1MB\nslotctl.restore_prefetch = 0");
my $data = $node->data_dir;

sql($node, 'CREATE TABLE t (id int)');
my $start = mark($node);
sql($node, 'INSERT INTO t VALUES (1)');
push_to_archive($node);

# Each text is printed between quotes, after the two names for comparison.
my @texts = map {
	join '', map { pick(qw(% % % %% f p r F s n 1 $ \\), ' ') } 0 .. rand 8
} 1 .. rounds(300);
my $printed = $node->basedir . '/printed';

set_restore_command($node,
		restore_command($node)
	  . q{ && printf '%%s\n' %f %p }
	  . join(' ', map { "'$_'" } @texts)
	  . qq{ >"$printed.\$PPID" # %});
my $pid =
  sql($node, "SELECT pg_backend_pid() FROM slotctl.time_at('$start')");
my ($name, $path, @got) = split /\n/, slurp_file("$printed.$pid");
my %value = (f => $name, p => $path, r => '0' x 24, '%' => '%');

is_deeply(\@got, [ map { s/%([fpr%])/$value{$1}/gr } @texts ],
	'placeholders');
set_restore_command($node, restore_command($node));

sub damage
{
	my ($file) = @_;
	my $bytes = slurp_file($file);
	my $flipped = $bytes;

	vec($flipped, rand 8 * length $bytes, 1) ^= 1 if $bytes ne '';
	$bytes = pick(
		$flipped, mutate($bytes),
		"\0" x length $bytes,
		"\xff" x length $bytes);
	utf8::encode($bytes) if $bytes =~ /[^\0-\xff]/;
	unlink $file;
	append_to_file($file, $bytes);
	return;
}

sql($node, "SELECT slotctl.create_slot('s', 'test_decoding', '$start')");

# The launcher keeps a count of dead catalog rows.
set_config($node, 'slotctl.history_max_catalog_size' => "'4MB'");
await(
	'it has stored the count',
	sub {
		sql($node, 'CREATE TABLE u (); DROP TABLE u;' x 10);
		-e "$data/pg_stat/pg_slotctl_churn";
	});

my %seen;
for my $round (1 .. rounds(5))
{
	$node->stop;
	for (glob "$data/pg_stat/pg_slotctl* $data/pg_replslot/*/pg_slotctl*")
	{
		damage($_);
		$seen{s{.*/}{}r} = 1;
	}
	$node->start;
	wait_for_history($node);
	is( ids(scalar receive($node, 's', options => { 'restart-lsn' => $start })
		),
		'1',
		"damaged files, round $round");
	sql($node,
		'TABLE slotctl.slots; TABLE slotctl.history; SELECT slotctl.mark()');
}
ok($seen{$_}, "$_ was among them")
  for 'pg_slotctl',
  map { "pg_slotctl_$_" } qw(churn downtime offered window);

done_testing();
