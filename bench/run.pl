# Runs the rows of the benchmark that ROWS names, or all.  See scripts/bench.
use strict;
use warnings FATAL => 'all';

use Bench::Archive;
use Bench::AsOf;
use Bench::Decoding;
use Bench::Flashback;
use Bench::Growth;
use Bench::Measure;
use Bench::Overhead;
use Bench::Positions;
use Bench::Streaming;
use Bench::Promotion;
use Bench::Undo;
use List::Util qw(pairkeys);

# "slot" comes first, since it measures the window while that is still small.
my @rows = (
	slot => \&Bench::Positions::slot,
	time => \&Bench::Positions::time_to_lsn,
	redo => \&Bench::Decoding::redo_sql,
	columns => \&Bench::Decoding::every_column,
	table => \&Bench::Decoding::one_table,
	decoders => \&Bench::Decoding::two_decoders,
	limit => \&Bench::Decoding::first_rows,
	undo => \&Bench::Undo::script,
	repair => \&Bench::Flashback::repair,
	transaction => \&Bench::Flashback::transaction_size,
	xids => \&Bench::Flashback::by_xids,
	memory => \&Bench::Undo::memory,
	as_of => \&Bench::AsOf::million_rows,
	archive => \&Bench::Archive::catching_up,
	promotion => \&Bench::Promotion::first_read,
	growth => \&Bench::Growth::all,
	streaming => \&Bench::Streaming::ordinary_slot,
	pgbench => \&Bench::Overhead::pgbench);
my %row = @rows;
my %chosen = map { $_ => 1 } split /[\s,]+/, $ENV{ROWS} // '';

for my $name (grep { not $row{$_} } keys %chosen)
{
	die "there is no row \"$name\"; choose from: @{[ pairkeys @rows ]}\n";
}

print_heading();
$row{$_}->() for grep { $chosen{$_} or not %chosen } pairkeys @rows;
print_summary();
