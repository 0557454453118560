package egress

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

// An entry means the same when written out again, and as a denial it holds. Nothing is dialled.
func FuzzParseEntries(f *testing.F) {
	f.Add("10.1.0.0/16, acme=10.2.0.0/16:5432")
	f.Add("fd00::/8:443 [::1]:81 10.4.0.1:82 ::ffff:10.5.0.0/112 [fd00::/8]:1 fe80::1%eth0")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := New(Options{Open: true, Deny: []string{text}})
		if err != nil {
			return
		}
		for _, e := range p.fixed.deny {
			written := strings.TrimPrefix(strings.TrimSuffix(fmt.Sprintf("%s=%s:%d", e.tenant, e.network, e.port), ":0"), "=")
			if again, ok := parseEntry(written); !ok || again != e {
				t.Fatalf("%q gave %+v, and %q gives %+v", text, e, written, again)
			}
			if to := netip.AddrPortFrom(e.network.Addr(), max(e.port, 1)); p.Check(e.tenant, to) == nil {
				t.Fatalf("%q does not deny %s", text, to)
			}
		}
	})
}
