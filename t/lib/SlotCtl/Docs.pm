# Takes SQL from the documentation, so that a test runs what a reader would.
package SlotCtl::Docs;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter 'import';
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(doc_blocks doc_sql unread_blocks);

my %read;

# Every fenced block of a Markdown file: hashes of heading, language and text.
sub _parse
{
	my ($file) = @_;
	my $markdown = slurp_file($file);
	my ($heading, @blocks) = ('');

	while ($markdown =~ /^#+ +([^\n]*)|^ *```(\w*)\n(.*?)^ *```$/gms)
	{
		if (defined $1) { $heading = $1 }
		else
		{
			push @blocks, { heading => $heading, language => $2, text => $3 };
		}
	}
	return @blocks;
}

# The blocks of one language that stand directly under a heading.  The rest of
# the arguments are pairs of an example value in the text and what to put in
# its place.  Dies if there is no block, or if an example value is in none.
sub doc_blocks
{
	my ($file, $heading, $language, %replace) = @_;
	my @blocks = map { $_->{text} }
	  grep { $_->{heading} eq $heading and $_->{language} eq $language }
	  _parse($file);

	croak "$file has no $language block under \"$heading\"" unless @blocks;
	for my $example (sort keys %replace)
	{
		my $found = 0;

		$found += s/\Q$example/$replace{$example}/g for @blocks;
		croak "\"$heading\" in $file does not use $example" unless $found;
	}
	$read{$file}{$language}{$heading} = 1;
	return @blocks;
}

# The SQL blocks under a heading, or in scalar context all of them joined.
sub doc_sql
{
	my ($file, $heading, %replace) = @_;
	my @blocks = doc_blocks($file, $heading, 'sql', %replace);

	return wantarray ? @blocks : join '', @blocks;
}

# The headings whose blocks of a language this test has not asked for.
sub unread_blocks
{
	my ($file, $language) = @_;

	return grep { not $read{$file}{$language}{$_} }
	  map       { $_->{heading} }
	  grep      { $_->{language} eq $language } _parse($file);
}

1;
