package tunnel

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
)

const (
	hello   = "\x05\x02\x02\x00"
	welcome = "\x05\x00"
	unbound = "\x00\x01\x00\x00\x00\x00\x00\x00"
)

var socksCases = []struct{ name, sent, destination, answer string }{
	{"name", hello + "\x05\x01\x00\x03\x02db\x15\x38", "db:5432", welcome},
	{"IPv4", hello + "\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50", "127.0.0.1:80", welcome},
	{"IPv6", hello + "\x05\x01\x00\x04" + strings.Repeat("\x00", 15) + "\x01\x00\x50", "[::1]:80", welcome},
	{"IPv6 as a name", hello + "\x05\x01\x00\x03\x03::1\x00\x50", "[::1]:80", welcome},
	{"IPv6 with a zone", hello + "\x05\x01\x00\x03\x0b[fe80::1%a]\x00\x50", "[fe80::1%a]:80", welcome},
	{"SOCKS4", "\x04\x01\x00\x50\x7f\x00\x00\x01\x00", "", ""},
	{"HTTP", "CONNECT db:80 HTTP/1.1\r\n\r\n", "", ""},
	{"password only", "\x05\x01\x02", "", "\x05\xff"},
	{"no methods", "\x05\x00", "", "\x05\xff"},
	{"BIND", hello + "\x05\x02\x00\x03\x02db\x00\x50", "", welcome + "\x05\x07" + unbound},
	{"address type", hello + "\x05\x01\x00\x09", "", welcome + "\x05\x08" + unbound},
	{"second version", hello + "\x04\x01\x00\x01", "", welcome + "\x05\x01" + unbound},
	{"empty name", hello + "\x05\x01\x00\x03\x00\x00\x50", "", welcome + "\x05\x01" + unbound},
	{"newline in name", hello + "\x05\x01\x00\x03\x02a\n\x00\x50", "", welcome + "\x05\x01" + unbound},
	{"newline in zone", hello + "\x05\x01\x00\x03\x05::1%\n\x00\x50", "", welcome + "\x05\x01" + unbound},
	{"half a bracket", hello + "\x05\x01\x00\x03\x03[db\x00\x50", "", welcome + "\x05\x01" + unbound},
	{"port 0", hello + "\x05\x01\x00\x03\x02db\x00\x00", "", welcome + "\x05\x01" + unbound},
	{"cut short", hello + "\x05\x01\x00\x03\x09db", "", welcome},
}

func talkSOCKS(sent io.Reader) (destination, answer string, err error) {
	var out bytes.Buffer
	destination, err = readSOCKS(struct {
		io.Reader
		io.Writer
	}{sent, &out})
	return destination, out.String(), err
}

func TestReadSOCKS(t *testing.T) {
	for _, c := range socksCases {
		destination, answer, err := talkSOCKS(iotest.OneByteReader(strings.NewReader(c.sent)))
		if destination != c.destination || answer != c.answer || (err == nil) != (c.destination != "") {
			t.Errorf("%s: got %q, answer %q, %v; want %q, answer %q", c.name, destination, answer, err, c.destination, c.answer)
		}
	}
}

func FuzzReadSOCKS(f *testing.F) {
	for _, c := range socksCases {
		f.Add(c.sent + "early data")
	}
	f.Fuzz(func(t *testing.T, sent string) {
		in := strings.NewReader(sent)
		destination, answer, err := talkSOCKS(in)
		taken := len(sent) - in.Len()
		if longest := (2 + 255) + (5 + 255 + 2); taken > longest {
			t.Fatalf("read %d bytes", taken)
		}
		if err != nil {
			if strings.HasPrefix(answer, welcome+"\x05\x00") {
				t.Fatalf("reported success to the client, and %v", err)
			}
			return
		}
		if again, err := ParseDestination(destination); err != nil || again != destination || answer != welcome {
			t.Fatalf("destination %q reads back as %q, %v; answer %q", destination, again, err, answer)
		}
		request := sent[2+int(sent[1]) : taken]
		host := request[4 : len(request)-2]
		if request[3] == addressName {
			host = host[1:]
		} else {
			addr, _ := netip.AddrFromSlice([]byte(host))
			host = addr.String()
		}
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
		port := int(request[len(request)-2])<<8 | int(request[len(request)-1])
		if want := net.JoinHostPort(host, strconv.Itoa(port)); request[:2] != "\x05\x01" || destination != want {
			t.Fatalf("%q gave %q, want %q", request, destination, want)
		}
		if strings.ContainsFunc(destination, func(r rune) bool { return unicode.IsControl(r) || unicode.IsSpace(r) }) {
			t.Fatalf("accepted %q", destination)
		}
		if _, _, err := talkSOCKS(strings.NewReader(sent[:taken-1])); err == nil {
			t.Fatal("read beyond the request")
		}
	})
}
