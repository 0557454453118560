package egress_test

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/txco/txco/route/egress"
)

func policy(t *testing.T, options egress.Options) *egress.Policy {
	t.Helper()
	p, err := egress.New(options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Check is a pure function: none of these addresses is dialled.
func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		options          egress.Options
		allowed, refused string
	}{
		"private": {
			allowed: "203.0.114.7:80 172.32.0.1:80 100.128.0.1:80 [2001:db9::1]:80 [::ffff:203.0.114.7]:80 [64:ff9b::cb00:7207]:80",
			refused: `127.0.0.1:80 127.8.8.8:80 [::1]:80 10.0.0.1:80 172.16.0.1:80 192.168.0.1:80 169.254.1.1:80 100.64.0.1:80 0.0.0.0:80
				0.1.2.3:80 [::]:80 [fe80::1%eth0]:80 [fd00::1]:80 [fec0::1]:80 [::ffff:10.0.0.1]:80 [::ffff:127.0.0.1]:80 [::7f00:1]:80
				[64:ff9b::a00:1]:80 [2002:a00:1::]:80 224.0.0.1:80 255.255.255.255:80`,
		},
		"loopback": {egress.Options{Loopback: true}, "127.0.0.1:80 [::1]:80", "10.0.0.1:80 0.0.0.0:80"},
		"open":     {egress.Options{Open: true, Deny: []string{"10.9.0.0/16"}}, "10.0.0.1:80 127.0.0.1:80", "10.9.0.1:80 [::ffff:10.9.0.1]:80 [64:ff9b::a09:1]:80 0.0.0.0:80"},
		"lists": {
			egress.Options{
				Allow: []string{"10.1.0.0/16, acme=10.2.0.0/16:5432", "other=10.3.0.0/16 fd00::/8:443 [::1]:81 10.4.0.1:82 ::ffff:10.5.0.0/112"},
				Deny:  []string{"10.1.9.0/24,acme=203.0.114.0/24:25"},
			},
			"10.1.0.1:1 10.2.0.1:5432 [fd00::1]:443 [::1]:81 10.4.0.1:82 10.5.0.1:1 203.0.114.7:26",
			"10.2.0.1:5433 10.3.0.1:1 [fd00::1]:80 [::1]:80 10.4.0.2:82 10.1.9.1:1 203.0.114.7:25",
		},
	} {
		p := policy(t, c.options)
		for list, want := range map[string]bool{c.allowed: false, c.refused: true} {
			for address := range strings.FieldsSeq(list) {
				if err := p.Check("acme", netip.MustParseAddrPort(address)); errors.Is(err, egress.ErrDenied) != want {
					t.Errorf("%s: %s gave %v", name, address, err)
				}
			}
		}
	}
}

func TestBadEntries(t *testing.T) {
	for _, entry := range []string{"db.internal", "10.0.0.0/33", "10.0.0.0/8:0", "10.0.0.0/8:http", "=10.0.0.0/8", "acme=", "::ffff:0:0/90"} {
		if _, err := egress.New(egress.Options{Deny: []string{entry}}); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestDial(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	_, port, _ := net.SplitHostPort(ln.Addr().String())
	reserved, wildcard := policy(t, egress.Options{Open: true}), policy(t, egress.Options{Open: true})
	reserved.Reserve(netip.MustParseAddrPort(ln.Addr().String()))
	reserved.Reserve(netip.MustParseAddrPort("[::1]:" + port))
	wildcard.Reserve(netip.MustParseAddrPort("[::]:" + port))

	for _, host := range []string{"127.0.0.1", "localhost", "::ffff:127.0.0.1"} {
		for p, allowed := range map[*egress.Policy]bool{new(egress.Policy): false, reserved: false, wildcard: false, policy(t, egress.Options{Loopback: true}): true} {
			conn, err := p.Dial(t.Context(), "acme", net.JoinHostPort(host, port))
			if err == nil {
				conn.Close()
			}
			if (err == nil) != allowed {
				t.Errorf("%s: %v, want allowed = %v", host, err, allowed)
			}
		}
	}
}
