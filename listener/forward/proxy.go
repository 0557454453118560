package forward

import (
	"strings"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/txco/txco/listener/tcp"
)

// proxyHeader describes the client's connection in a PROXY protocol v2 header.
func proxyHeader(rc tcp.RoutedConn) ([]byte, error) {
	// If either address is IPv6, both are sent as IPv6.
	header := proxyproto.HeaderProxyFromAddrs(2, rc.Conn.RemoteAddr(), rc.Conn.LocalAddr())

	var tlvs []proxyproto.TLV
	seen := rc.TLS()
	if seen.SNI != "" {
		tlvs = append(tlvs, proxyproto.TLV{Type: proxyproto.PP2_TYPE_AUTHORITY, Value: []byte(seen.SNI)})
	}
	if seen.ALPN != "" {
		tlvs = append(tlvs, proxyproto.TLV{Type: proxyproto.PP2_TYPE_ALPN, Value: []byte(seen.ALPN)})
	}
	// An SSL TLV must name the version, which a passthrough listener never learns.
	if seen.Enabled && seen.Version != "" {
		ssl, err := tlvparse.PP2SSL{
			Client: tlvparse.PP2_BITFIELD_CLIENT_SSL,
			Verify: 1, // no certificate is vouched for
			TLV:    []proxyproto.TLV{{Type: proxyproto.PP2_SUBTYPE_SSL_VERSION, Value: []byte(strings.Replace(seen.Version, "TLS ", "TLSv", 1))}},
		}.Marshal()
		if err != nil {
			return nil, err
		}
		tlvs = append(tlvs, ssl)
	}
	if err := header.SetTLVs(tlvs); err != nil {
		return nil, err
	}
	return header.Format()
}
