package listener

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pires/go-proxyproto"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

// Headers are spelt out here, so that the library is not checked against itself.
// The addresses in them are data, and are never dialled.
const (
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	ports     = "\x9c\x40\x1a\x29"                              // 40000 and 6697
	ipv4Block = "\xc0\x00\x02\x01" + "\xc6\x33\x64\x01" + ports // 192.0.2.1 and 198.51.100.1
	sslFlags  = "\x01\x00\x00\x00\x00"
)

func sized(head, body string) string {
	return string(binary.BigEndian.AppendUint16([]byte(head), uint16(len(body)))) + body
}

func ipv4Header(tlvs string) string { return sized(signature+"\x21\x11", ipv4Block+tlvs) }

func edgeHeader(host string) string {
	return ipv4Header(sized("\x02", host) + sized("\x20", sslFlags+sized("\x21", "TLSv1.3")))
}

// checksummed returns a header with a CRC32C between other TLVs, off by flip.
func checksummed(flip uint32) string {
	build := func(sum uint32) string {
		return ipv4Header(sized("\x04", "pad") + sized("\x03", string(binary.BigEndian.AppendUint32(nil, sum))) + sized("\x02", "a.example"))
	}
	return build(crc32.Checksum([]byte(build(0)), crc32.MakeTable(crc32.Castagnoli)) ^ flip)
}

func TestEdgeHeaderCutAtEveryOffset(t *testing.T) {
	header := edgeHeader("shop.example")
	want := edgeReport{
		client: netip.MustParseAddrPort("192.0.2.1:40000"),
		local:  netip.MustParseAddrPort("198.51.100.1:6697"),
		tls:    route.TLS{Enabled: true, SNI: "shop.example", Version: "TLS 1.3"},
	}
	n := start(t, setup{options: doors["edge"]})
	for i := range len(header) {
		// A socket may join the two writes; a MultiReader cannot.
		r := io.MultiReader(strings.NewReader(header[:i]), strings.NewReader(header[i:]+"a\n"))
		got, err := readEdgeReport(r)
		if rest := string(must(io.ReadAll(r))); err != nil || got != want || rest != "a\n" {
			t.Fatalf("cut at %d: got %+v, %v, leaving %q", i, got, err, rest)
		}
		n.dial().send(header[:i]).send(header[i:] + "a\n").expect("hello\na\n")
	}
}

func TestEdgeFacts(t *testing.T) {
	mapped := strings.Repeat("\x00", 10) + "\xff\xff"
	ipv6 := string(net.ParseIP("2001:db8::1"))
	big := sized("\xe1", strings.Repeat("x", 2000))
	n := start(t, setup{options: doors["edge"], rules: []string{factsRule}})
	for name, tt := range map[string]struct {
		header string
		want   fields
	}{
		"no TLVs":          {ipv4Header(""), fields{"tls": false, "sni": nil, "host": nil, "version": nil}},
		"ALPN":             {ipv4Header(sized("\x01", "irc")), fields{"alpn": "irc"}},
		"host":             {edgeHeader("A.Example.:443"), fields{"sni": "A.Example.:443", "host": "a.example"}},
		"TLS 1.0":          {ipv4Header(sized("\x20", sslFlags+sized("\x21", "TLSv1"))), fields{"version": "TLS 1.0"}},
		"TLS, no version":  {ipv4Header(sized("\x20", sslFlags)), fields{"tls": true, "version": nil}},
		"SSL flag clear":   {ipv4Header(sized("\x20", "\x00\x00\x00\x00\x01")), fields{"tls": false}},
		"unknown and big":  {ipv4Header(big + big + big + sized("\x02", "a.example")), fields{"host": "a.example"}},
		"empty TLVs":       {ipv4Header(sized("\x02", "") + sized("\x20", "") + sized("\xe0", "")), fields{"sni": nil, "tls": false}},
		"a right checksum": {checksummed(0), fields{"host": "a.example"}},
		"IPv6":             {sized(signature+"\x21\x21", ipv6+ipv6+ports), fields{"client": "2001:db8::1:40000"}},
		"IPv4-mapped": {
			sized(signature+"\x21\x21", mapped+ipv4Block[:4]+mapped+ipv4Block[4:]),
			fields{"client": "192.0.2.1:40000", "local": "198.51.100.1:6697"},
		},
	} {
		t.Run(name, func(t *testing.T) { n.dial().send(tt.header+"\n").reply().want(t, tt.want) })
	}
}

func TestBadEdgeHeaders(t *testing.T) {
	n := start(t, setup{options: doors["edge"]})
	for header, want := range map[string]string{
		"PROXY TCP4 192.0.2.1 198.51.100.1 40000 6697\r\n": "v1 header, but v2 is required",
		"hi\n":                                 "v2 is required",
		checksummed(1):                         "CRC32C",
		ipv4Header(sized("\x03", "x")):         "CRC32C",
		ipv4Header("\x02\x00\x09short"):        "truncated",
		sized(signature+"\x21\x11", "short"):   "length",
		sized(signature+"\x21\x12", ipv4Block): "TCP",
		sized(signature+"\x31\x11", ipv4Block): "version",
	} {
		n.dial().send(header).expectSilence()
		n.closed(reasonHandshake).mentions(t, want)
	}
	n.dial().send(edgeHeader("")[:20]).finishSending().expectSilence()
	n.closed(reasonHandshake)
	if usage := n.usage(); len(usage) > 0 {
		t.Errorf("ran %v", usage)
	}
	n.enter("").expect("hello\n")
}

func TestLocalHeaderIsAProbe(t *testing.T) {
	n := start(t, setup{options: doors["edge"]})
	for _, header := range []string{
		signature + "\x20\x00\x00\x00",
		signature + "\x20\x10\x00\x00",
		signature + "\x20\x11\x00\x54\x03\x00\x04\xbc\xe5\x95\x1f\x04\x00\x4a" + strings.Repeat("\x00", 74), // AWS NLB
	} {
		n.dial().send(header).expectLast("")
		n.closed(reasonProbe)
	}
	if usage, w := n.usage(), n.warnings(); len(usage)+len(w) > 0 {
		t.Errorf("ran %v and logged %v", usage, w)
	}
}

func TestSecondEdgeHeaderIsPayload(t *testing.T) {
	second := edgeHeader("forged.example") + "\n"
	start(t, setup{options: doors["edge"]}).enter("").send(second).expect("hello\n" + second)
}

func TestUntrustedPeerIsToldNothing(t *testing.T) {
	n := start(t, setup{options: ";proxy=127.9.0.0/16|::1"})
	for range 2 {
		c := n.dial()
		_, _ = io.WriteString(c.conn, edgeHeader("")) // it may be closed already
		c.expectSilence()
		n.closed(reasonUntrusted).want(t, fields{"client": c.socket.LocalAddr(), "bytes_in": 0, "conn_fuel": 0})
	}
}

func TestMappedPeerIsTrustedAsIPv4(t *testing.T) {
	l := listener{spec: must(ParseSpecs([]string{":0;proxy=192.0.2.0/24"}))[0]}
	peer := canonicalAddr(&net.TCPAddr{IP: net.ParseIP("::ffff:192.0.2.1"), Port: 1})
	if peer.String() != "192.0.2.1:1" || !l.trusts(peer.Addr()) {
		t.Errorf("%v is not trusted", peer)
	}
}

func FuzzEdgeReport(f *testing.F) {
	for _, header := range []string{edgeHeader("a.example"), checksummed(0), ipv4Header(sized("\x01", "irc") + sized("\x04", "")), signature + "\x20\x00\x00\x00"} {
		f.Add(header[len(signature):proxyFixedLen-2], header[proxyFixedLen:])
	}
	f.Add("\x21\x21", strings.Repeat("\x20", 32)+ports+sized("\x20", sslFlags))
	f.Fuzz(func(t *testing.T, kind, body string) {
		header := sized(signature+kind, body)
		in := strings.NewReader(header + "rest")
		got, err := readEdgeReport(in)
		if slowly, _ := readEdgeReport(iotest.OneByteReader(strings.NewReader(header + "rest"))); slowly != got {
			t.Fatalf("saw %+v at once, but %+v byte by byte", got, slowly)
		}
		if err != nil && !errors.Is(err, errHandshake) && !errors.Is(err, errProbe) {
			t.Fatalf("failed with %v", err)
		}
		if err != nil || len(kind) != 2 || len(body) > 0xffff {
			return
		}
		size := map[string]int{"\x21\x11": 4, "\x21\x21": 16}[kind]
		if size == 0 || in.Len() != len("rest") {
			t.Fatalf("accepted %q, and left %d bytes", kind, in.Len())
		}
		end := func(i int) netip.AddrPort {
			addr, _ := netip.AddrFromSlice([]byte(body[i*size:][:size]))
			return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16([]byte(body[2*size+2*i:])))
		}
		want := edgeReport{end(0), end(1), got.tls}
		want.tls.SNI, want.tls.ALPN = "", ""
		for tlvs := body[2*size+4:]; tlvs != ""; {
			value := tlvs[tlvHeadLen:][:binary.BigEndian.Uint16([]byte(tlvs[1:]))]
			if field := map[byte]*string{1: &want.tls.ALPN, 2: &want.tls.SNI}[tlvs[0]]; field != nil && value != "" {
				*field = value
			}
			tlvs = tlvs[tlvHeadLen+len(value):]
		}
		if got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestTheCapForEachAddressCountsTheRealClient(t *testing.T) {
	n := start(t, setup{options: ";proxy=127.0.0.0/8", tune: func(o *Options, _ *control.Options) { o.MaxConnsPerIP = 1 }})
	from := func(addr string) *client {
		c, source := n.dial(), net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr))
		header := proxyproto.HeaderProxyFromAddrs(2, source, source)
		return c.send(string(must(header.Format())))
	}
	first := from("192.0.2.1:1").expect("hello\n")
	from("192.0.2.2:1").expect("hello\n")
	from("192.0.2.1:2").expectLast("503 too many connections from your address\n")
	n.closed(reasonDenied)
	from("[2001:db8::1]:1").expect("hello\n")
	from("[2001:db8::2]:1").expectLast("503 too many connections from your address\n")
	n.closed(reasonDenied)
	check(t, first.conn.Close())
	n.closed(reasonEOF)
	from("192.0.2.1:3").expect("hello\n")
}
