package forward

import (
	"bufio"
	"bytes"
	"net"
	"testing"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/txco/txco/listener/tcp"
)

type addressed struct{ net.Conn }

func (addressed) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 443} }
func (addressed) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2), Port: 40000} }

func TestSSLIsReportedOnlyWithItsVersion(t *testing.T) {
	for version, want := range map[string]string{"": "", "TLS 1.3": "TLSv1.3"} {
		seen := tcp.TLS{Enabled: true, SNI: "shop.example", Version: version}
		raw, err := proxyHeader(tcp.RoutedConn{Conn: addressed{}, TLS: func() tcp.TLS { return seen }})
		if err != nil {
			t.Fatal(err)
		}
		header, err := proxyproto.Read(bufio.NewReader(bytes.NewReader(raw)))
		if err != nil {
			t.Fatal(err)
		}
		tlvs, err := header.TLVs()
		if err != nil || string(tlvs[0].Value) != seen.SNI {
			t.Fatalf("got %v, %v", tlvs, err)
		}
		var got string
		for _, tlv := range tlvs[1:] {
			ssl, err := tlvparse.SSL(tlv)
			if err != nil {
				t.Fatalf("version %q: %v", version, err)
			}
			got, _ = ssl.SSLVersion()
		}
		if got != want {
			t.Errorf("version %q is sent as %q", version, got)
		}
	}
}
