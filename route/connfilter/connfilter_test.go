package connfilter

import (
	"net/netip"
	"strings"
	"testing"
)

func TestAClientMatchesHoweverItIsWritten(t *testing.T) {
	for _, c := range []struct {
		typed, client string
		want          bool
	}{
		{"", "192.0.2.1:7", true},
		{"192.0.2.1", "192.0.2.1:7", true},
		{"192.0.2.1", "192.0.2.10:7", false},
		{"192.0.2.1:7", "192.0.2.1:70", false},
		{"::ffff:192.0.2.1", "192.0.2.1:7", true},
		{"2001:DB8:0::1", "[2001:db8::1]:7", true},
		{"[2001:db8::1]", "[2001:db8::1]:7", true},
		{"[fe80::1]:7", "[fe80::1%eth0]:7", true},
	} {
		filter, err := Parse("", "", c.typed)
		if err != nil || filter.Matches("a", "1", netip.MustParseAddrPort(c.client)) != c.want {
			t.Errorf("%+v: %v, %v", c, filter, err)
		}
		if again, err := Parse("", "", filter.Client.String()); err != nil || again != filter {
			t.Errorf("%q comes back as %v, %v", c.typed, again, err)
		}
	}
}

func TestWhatCanMatchNothingIsRefused(t *testing.T) {
	for _, typed := range [][3]string{{strings.Repeat("x", MaxNameBytes+1), "", ""}, {"", "a-truck-7", ""}, {"", "", "example.com"}, {"", "", "192.0.2.1:70000"}} {
		if filter, err := Parse(typed[0], typed[1], typed[2]); err == nil {
			t.Errorf("%q gave %v", typed, filter)
		}
	}
}
