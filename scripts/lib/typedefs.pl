# Prints the names that the given C files use as types, for pg_bsd_indent.
use strict;
use warnings FATAL => 'all';

my %keyword = map { $_ => 1 } qw(
  break case char const continue default do double else enum extern float for
  goto if inline int long register return short signed sizeof static struct
  switch typedef union unsigned void volatile while PGDLLEXPORT PGDLLIMPORT
  pg_noreturn pg_noinline pg_attribute_always_inline);
my $name = qr/[A-Za-z_]\w*/;
my $qualifiers = qr/(?:(?:static|extern|const|volatile|inline|typedef)\s+)*/;
my %types = (bool => 1);

local $/ = undef;
while (my $source = <>)
{
	$source =~ s{/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'}{ }gs;
	$source =~ s/^#(?:.*\\\n)*.*//gm;

	$types{$_} = 1 for grep { not $keyword{$_} }
	  # a variable, field or parameter
	  $source =~
	  /(?:^|[(,])\s*$qualifiers($name)\s+\**(?:(?:const|volatile)\s+)?$name(?=\s*[;,=)\[])/gm,
	  # a function's result
	  $source =~ /^$qualifiers($name)(?:[ \t]*\**\n|[ \t]+\**)$name\(/gm,
	  # a cast
	  $source =~ /\($qualifiers($name)\s*\*+\)/g,
	  $source =~ /(?<![\w\s])\s*\(($name)\) *[\w(]/g,
	  $source =~ /\breturn\s+\(($name)\) *[\w(]/g,
	  # a typedef
	  $source =~ /^\}\s*($name);/gm,
	  $source =~ /^typedef[^;{(]*\(\*($name)\)/gm,
	  $source =~ /^typedef[^;{(]*\b($name);/gm;
}
print "$_\n" for sort keys %types;
