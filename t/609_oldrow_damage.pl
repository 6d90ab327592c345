# The image of a damaged page gives an error, not a crash or a wrong value.
use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use PostgreSQL::Test::Utils;
use SlotCtl::Test;
use Test::More;

my $node = start_node('main',
	initdb =>
	  [ '--wal-segsize=1', major() >= 18 ? '--no-data-checksums' : () ]);

plan skip_all => 'the damage is laid out for little-endian machines'
  if pack('L', 1) ne pack('V', 1);

# Each table has one row, whose value of v starts with this text.  The damage
# is done at an offset from there, to the table's file or its TOAST table's.
my $needle = 'needle';
my %damage = (
	long_value =>
	  { length => 200, at => -4, bytes => pack('V', 100_000 << 2) },
	short_value => { length => 20, at => -1, bytes => "\xff" },
	memory_pointer => { length => 20, at => -1, bytes => "\x01\x01" },
	many_columns => { length => 20, at => -7, bytes => pack('v', 900) },
	long_header => { length => 20, at => -3, bytes => "\xf8" },
	long_chunk =>
	  { length => 5000, at => -4, bytes => pack('V', 9000 << 2), toast => 1 }
);

for my $table (sort keys %damage)
{
	$damage{$table}{file} = sql($node, <<"SQL");
CREATE TABLE $table (v text);
ALTER TABLE $table ALTER v SET STORAGE EXTERNAL;
INSERT INTO $table VALUES (rpad('$needle', $damage{$table}{length}, 'x'));
SELECT pg_relation_filepath(@{[ $damage{$table}{toast} ? 'reltoastrelid' : 'oid' ]})
FROM pg_class WHERE relname = '$table'
SQL
}

$node->stop;
for my $harm (values %damage)
{
	my $path = $node->data_dir . "/$harm->{file}";
	my $place = index(slurp_file($path), $needle) + $harm->{at};

	open my $file, '+<:raw', $path or croak $!;
	seek $file, $place, 0;
	print {$file} $harm->{bytes};
	close $file or croak $!;
}
$node->start;
wait_for_history($node);

my $start = mark($node);
for my $table (sort keys %damage)
{
	sql($node, "DELETE FROM $table");
	fails_with(
		$node,
		"SELECT old_row FROM slotctl.changes('$start', tables => '{$table}')",
		'XX001',
		qr/is damaged/,
		$table);
}

done_testing();
