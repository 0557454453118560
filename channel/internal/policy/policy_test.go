package policy

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
)

func TestAllows(t *testing.T) {
	for _, c := range []struct{ list, host, allowed, denied string }{
		{"", "", "", "127.0.0.1:80"},
		{"localhost", "x.test", "127.0.0.1:1 127.9.9.9:65535 [::1]:80 [::ffff:127.0.0.1]:80", "0.0.0.0:80 [::]:80 192.0.2.1:80"},
		{"LocalHost.:3000", "localhost", "127.0.0.1:3000 [::1]:3000", "127.0.0.1:3001 192.0.2.1:3000"},
		{"10.1.0.0/16:5432", "", "10.1.255.1:5432 [::ffff:10.1.0.1]:5432", "10.2.0.1:5432 10.1.0.1:5433"},
		{"192.0.2.1:80,\r\n192.0.2.2:81", "", "192.0.2.1:80 192.0.2.2:81", "192.0.2.1:81 192.0.2.2:80"},
		{"::ffff:192.0.2.1", "", "192.0.2.1:80", "192.0.2.2:80"},
		{"[fd00::/8]:8000-8100", "", "[fd12::1]:8000 [fd12::1]:8100", "[fd12::1]:7999 [fd12::1]:8101 [fc00::1]:8000"},
		{"fd00::1 [fd00::2]", "", "[fd00::1]:80 [fd00::2]:80", "[fd00::3]:80"},
		{"db.internal:5432", "DB.Internal.", "10.0.0.1:5432", "10.0.0.1:22"},
		{"db.internal", "db.internal", "[fd00::1]:1", "169.254.169.254:80 [::ffff:169.254.169.254]:80 [fe80::1%eth0]:80 0.0.0.0:80"},
		{"db.internal", "x.db.internal", "", "10.0.0.1:80"},
		{"169.254.0.0/16,fe80::/10", "", "169.254.0.1:80 [fe80::1%eth0]:80", ""},
		{"0.0.0.0/0", "", "192.0.2.1:80", "0.0.0.0:80 224.0.0.1:80 [::1]:80"},
		{"::/0", "", "[2001:db8::1]:80", "[::]:80 [::ffff:192.0.2.1]:80"},
	} {
		list, err := Parse([]string{c.list})
		if err != nil {
			t.Fatal(err)
		}
		for want, addresses := range map[bool]string{true: c.allowed, false: c.denied} {
			for to := range strings.FieldsSeq(addresses) {
				if list.Allows(c.host, netip.MustParseAddrPort(to)) != want {
					t.Errorf("under %q, %q at %s: want %t", c.list, c.host, to, want)
				}
			}
		}
	}
}

var malformed = strings.Fields(`* *.example :80 a: a:0 a:65536 a:9-8 a:1- a:-1 a:+1 a:http a:1-2-3 http://a a/b a..b
	10.0.0 10.0.0.256 010.0.0.1 10.0.0.0/33 fe80::1%eth0 ::ffff:10.0.0.0/104 [::1 [] . 80`)

func TestParseNamesTheBadEntry(t *testing.T) {
	for _, text := range malformed {
		if _, err := Parse([]string{"localhost", "a," + text}); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// What parses means the same when written out again, and no name admits a
// link-local address.
func FuzzParse(f *testing.F) {
	for _, text := range append(malformed, "localhost,10.1.0.0/16:5432 db.internal:8000-8100", "[fd00::/8]:1", "::1") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, _ := Parse([]string{text})
		for _, e := range list {
			host := e.name
			if host == "" {
				host = e.network.String()
			} else if one := (List{e}); !one.Allows(host, netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), e.low)) ||
				one.Allows(host, netip.AddrPortFrom(netip.MustParseAddr("169.254.0.1"), e.low)) {
				t.Fatalf("%q: the name %q admits the wrong addresses", text, host)
			}
			if inside := e.network.Addr(); inside.IsGlobalUnicast() && !inside.Is4In6() {
				one := List{e}
				if !one.Allows("", netip.AddrPortFrom(inside, e.high)) || one.Allows("", netip.AddrPortFrom(inside, e.high+1)) ||
					one.Allows("", netip.AddrPortFrom(inside, e.low-1)) || one.Allows("", netip.AddrPortFrom(e.network.Masked().Addr().Prev(), e.low)) && !e.network.Masked().Addr().Prev().Is4In6() {
					t.Fatalf("%q: %+v has the wrong bounds", text, e)
				}
			}
			written := net.JoinHostPort(host, strconv.Itoa(int(e.low))+"-"+strconv.Itoa(int(e.high)))
			if again, err := Parse([]string{written}); err != nil || len(again) != 1 || again[0] != e {
				t.Fatalf("%q gave %+v, and %q gives %+v, %v", text, e, written, again, err)
			}
		}
	})
}

func TestDial(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	to := l.Addr().(*net.TCPAddr).AddrPort()
	for _, c := range []struct {
		list, host string
		want       error
	}{
		{"localhost", "127.0.0.1", nil},
		{"localhost", "::ffff:127.0.0.1", nil},
		{"localhost", "App.Localhost.", nil},
		{to.String(), "localhost", nil},
		{"app.localhost", "app.localhost", nil},
		{"app.localhost", "localhost", ErrDenied},
		{"localhost:1", "127.0.0.1", ErrDenied},
		{"127.0.0.2", "localhost", ErrDenied},
		{"::1", "127.0.0.1", ErrDenied},
	} {
		list, _ := Parse([]string{c.list})
		conn, err := list.Dial(t.Context(), c.host, to.Port())
		if err == nil {
			conn.Close()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
