package egress_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/txco/txco/route/egress"
)

// expect only asks the policy: none of the addresses is dialled.
func expect(t *testing.T, p *egress.Policy, allowed bool, addresses string) {
	t.Helper()
	for address := range strings.FieldsSeq(addresses) {
		err := p.Check("acme", netip.AddrPortFrom(netip.MustParseAddr(address), 80))
		if (err == nil) != allowed {
			t.Errorf("%s gave %v", address, err)
		}
	}
}

func TestSpecialPurposeAddressesAreNotPublic(t *testing.T) {
	const special = `168.63.129.16 192.0.0.9 192.0.2.1 198.51.100.1 203.0.113.255 192.88.99.1 192.31.196.1 192.52.193.1 192.175.48.1
		198.19.0.1 240.0.0.1 2001:db8::1 2001::1 2001:1::1 2001:2::1 2001:20::1 2001:1ff::1 2002:cb00:7201:: 2620:4f:8000::1 3fff:fff::1
		5f00::1 100::1 100:0:0:1::1 64:ff9b:1::1 ::ffff:0:a00:1 ::ffff:168.63.129.16 64:ff9b::168.63.129.16 64:ff9b::192.0.2.1`
	expect(t, new(egress.Policy), false, special)
	expect(t, new(egress.Policy), true, "168.63.129.17 192.0.3.1 192.88.100.1 2001:200::1 2003::1 3fff:1000::1")
	expect(t, policy(t, egress.Options{Allow: []string{"0.0.0.0/0 ::/0"}}), true, special)
}

func TestFile(t *testing.T) {
	const text = "# grants\nACME=10.1.0.0/16:80, other=10.2.0.0/16 # why\n\n\tAllow 10.3.0.0/16\nDENY 10.1.9.0/24 10.4.9.0/24 203.0.114.1"
	p := policy(t, egress.Options{Allow: []string{"10.4.0.0/16"}, Deny: []string{"10.3.9.0/24"}})
	check := func(err error, want string) {
		t.Helper()
		if (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		expect(t, p, true, "10.1.0.1 10.3.0.1 10.4.0.1")
		expect(t, p, false, "10.2.0.1 10.1.9.1 10.3.9.1 10.4.9.1 203.0.114.1")
	}
	for _, end := range []string{"\n", "\r\n", "\r"} {
		check(p.SetFile("f", strings.ReplaceAll(text, "\n", end)), "")
		for _, bad := range []string{"db.internal", "deny", "deny ,", "!acme=10.0.0.0/8", "acme = 10.0.0.0/8", "10.5.0.0/16 deny 10.5.1.0/24", "deny=10.2.0.0/16"} {
			check(p.SetFile("f", "10.2.0.0/16"+end+bad), "f:2: ")
		}
	}
	if err := p.SetFile("f", ""); err != nil {
		t.Fatal(err)
	}
	expect(t, p, false, "10.1.0.1")
	expect(t, p, true, "10.4.9.1")
}
