# Reports where minor releases differ in something that the library uses.
#
#	perl compare_minors.pl SYMBOLS SOURCE RELEASE...
#
# SYMBOLS lists what the library imports, and SOURCE is its text.  Each RELEASE
# is a file of lines "kind name value".

use strict;
use warnings FATAL => 'all';

# These structs grew at their ends, and the server reads none that we allocate.
my %harmless =
  map { ("size $_" => 1) } qw(EState ReorderBufferChange ReorderBufferTXN);

# This one grew at its end too, and undo_write.c allocates twice its size.
$harmless{'size ResultRelInfo'} = 1;

# The source's members of this name belong to other structs.
$harmless{'offset ReorderBufferChange.node'} = 1;

sub lines_of
{
	my ($path) = @_;

	open my $file, '<', $path or die "$path: $!\n";
	chomp(my @lines = <$file>);
	close $file;
	return @lines;
}

my ($symbols, $source, @releases) = @ARGV;
my %imported = map { $_ => 1 } lines_of($symbols);
my $code =
  join("\n", lines_of($source)) =~ s{/\*.*?\*/|"(?:\\.|[^"\\\n])*"}{}gsr;
my %named = map { $_ => 1 } $code =~ /\w+/g;
my %member = map { $_ => 1 }
  $code =~ /(?:->|[.]|(?:offsetof|_container)\(\w+,\s*)(\w+)/g;

# A struct is often named through a typedef that lacks the suffix "Data".
sub is_used
{
	my ($kind, $name) = @_;
	my ($type, $field) = split /[.]/, $name;

	return $imported{$name} if $kind eq 'symbol' || $kind eq 'prototype';
	return ($named{$type} || $named{ $type =~ s/Data$//r })
	  && (!$field || $member{$field});
}

my %facts;
for my $release (@releases)
{
	for (lines_of($release))
	{
		my ($kind, $name, $value) = split / /, $_, 3;
		$facts{"$kind $name"}{$release} = $value if is_used($kind, $name);
	}
}

my $status = 0;
for my $fact (grep { !$harmless{$_} } sort keys %facts)
{
	my ($previous, @steps) = ('');

	for my $release (@releases)
	{
		my $value = $facts{$fact}{$release} // 'missing';

		push @steps, "$value from $release" if $value ne $previous;
		$previous = $value;
	}
	next if @steps == 1;
	print "$fact: ", join(', ', @steps), "\n";
	$status = 1;
}
exit $status;
