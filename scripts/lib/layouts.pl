# Turns the output of "readelf --debug-dump=info" into one line for each struct
# (its size), struct member (its offset) and enum constant (its value).

use strict;
use warnings FATAL => 'all';

local $/ = undef;
my $struct;
for my $entry (split /^ <\d+><\w+>: /m, <<>>)
{
	my ($tag) = $entry =~ /\(DW_TAG_(\w+)\)/ or next;
	my %attribute = $entry =~ /DW_AT_(\w+) *:.* (\S+)$/mg;
	my $name = $attribute{name};

	if ($tag =~ /^(?:structure|union)_type$/)
	{
		$struct = $name;
		print "size $name $attribute{byte_size}\n"
		  if $name && $attribute{byte_size};
	}
	elsif ($tag eq 'member' && $struct && $name)
	{
		print "offset $struct.$name ", $attribute{data_member_location} // 0,
		  "\n";
	}
	elsif ($tag eq 'enumerator')
	{
		print "value $name $attribute{const_value}\n";
	}
}
