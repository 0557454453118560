package listener

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net"
	"net/netip"
	"strings"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/txco/txco/route"
)

// Sizes in a PROXY protocol v2 header.
const (
	proxyFixedLen = 16 // signature, command, family, and the length of the rest
	proxyIPv4Len  = 12 // two addresses and two ports
	proxyIPv6Len  = 36
	tlvHeadLen    = 3 // type and length
	sslHeadLen    = 5 // the SSL TLV's flags and verify result, ahead of its own TLVs
)

func init() {
	// The library stops at 4096 bytes, which a client certificate can exceed.
	// Only trusted peers are read, so allow all that the protocol does.
	proxyproto.MaxV2HeaderSize = math.MaxUint16
}

// edgeReport is what an edge says that it saw.
type edgeReport struct {
	client, local netip.AddrPort
	tls           route.TLS
}

// readEdgeReport reads one PROXY v2 header, and not a byte past it.
func readEdgeReport(r io.Reader) (edgeReport, error) {
	var report edgeReport
	raw, err := readProxyHeader(r)
	if err == nil {
		report, err = parseProxyHeader(raw)
	}
	if err != nil && !errors.Is(err, errProbe) {
		err = fmt.Errorf("PROXY %w: %w", errHandshake, err)
	}
	return report, err
}

// readProxyHeader returns a header's bytes. The library's own reader would
// accept v1, buffer past the header, and not keep the bytes for the checksum.
func readProxyHeader(r io.Reader) ([]byte, error) {
	raw := make([]byte, proxyFixedLen)
	for have := 0; have < len(raw); {
		n, err := r.Read(raw[have:])
		have += n
		switch signature := raw[:min(have, len(proxyproto.SIGV2))]; {
		case bytes.HasPrefix(signature, proxyproto.SIGV1):
			return nil, errors.New("got a v1 header, but v2 is required: set the edge to send PROXY protocol v2")
		case !bytes.HasPrefix(proxyproto.SIGV2, signature):
			return nil, errors.New("the stream does not start with a header: PROXY protocol v2 is required")
		case have == 0 && peerLeft(err):
			return nil, errProbe
		case err != nil:
			return nil, err
		}
	}
	raw = append(raw, make([]byte, binary.BigEndian.Uint16(raw[proxyFixedLen-2:]))...)
	_, err := io.ReadFull(r, raw[proxyFixedLen:])
	return raw, err
}

func parseProxyHeader(raw []byte) (edgeReport, error) {
	// The rest of a LOCAL header means nothing, but the library would judge its family.
	if proxyproto.ProtocolVersionAndCommand(raw[len(proxyproto.SIGV2)]) == proxyproto.LOCAL {
		return edgeReport{}, errProbe
	}
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(raw), proxyFixedLen))
	if err != nil {
		return edgeReport{}, err
	}
	client, local, ok := header.TCPAddrs()
	if !ok {
		return edgeReport{}, errors.New("the header does not describe a TCP connection")
	}
	tlvs, err := header.TLVs()
	if err != nil {
		return edgeReport{}, err
	}
	tlvStart := proxyFixedLen + proxyIPv6Len
	if header.TransportProtocol.IsIPv4() {
		tlvStart = proxyFixedLen + proxyIPv4Len
	}
	if !checksumHolds(raw, raw[tlvStart:]) {
		return edgeReport{}, errors.New("the header's CRC32C is wrong")
	}
	return edgeReport{canonicalAddr(client), canonicalAddr(local), reportedTLS(tlvs)}, nil
}

// checksumHolds checks the CRC32C TLV, if there is one, and zeroes it. tlvs is
// the end of raw, and is known to be well formed.
func checksumHolds(raw, tlvs []byte) bool {
	for len(tlvs) > 0 {
		end := tlvHeadLen + int(binary.BigEndian.Uint16(tlvs[1:]))
		if proxyproto.PP2Type(tlvs[0]) == proxyproto.PP2_TYPE_CRC32C {
			claimed := bytes.Clone(tlvs[tlvHeadLen:end])
			clear(tlvs[tlvHeadLen:end])
			sum := crc32.Checksum(raw, crc32.MakeTable(crc32.Castagnoli))
			return bytes.Equal(claimed, binary.BigEndian.AppendUint32(nil, sum))
		}
		tlvs = tlvs[end:]
	}
	return true
}

func reportedTLS(tlvs []proxyproto.TLV) route.TLS {
	var seen route.TLS
	for _, tlv := range tlvs {
		switch {
		case tlv.Type == proxyproto.PP2_TYPE_AUTHORITY && len(tlv.Value) > 0:
			seen.SNI = string(tlv.Value)
		case tlv.Type == proxyproto.PP2_TYPE_ALPN && len(tlv.Value) > 0:
			seen.ALPN = string(tlv.Value)
		case tlvparse.IsSSL(tlv):
			// tlvparse.SSL would disown the whole TLV for want of a version.
			ssl := tlvparse.PP2SSL{Client: tlv.Value[0]}
			ssl.TLV, _ = proxyproto.SplitTLVs(tlv.Value[sslHeadLen:])
			version, _ := ssl.SSLVersion()
			seen.Enabled, seen.Version = ssl.ClientSSL(), versionName(version)
		}
	}
	return seen
}

// versionName respells OpenSSL's name for a TLS version as crypto/tls has it.
func versionName(name string) string {
	if name == "TLSv1" {
		return "TLS 1.0"
	}
	return strings.Replace(name, "TLSv", "TLS ", 1)
}

// canonicalAddr gives a TCP address its one spelling: unmapped, with no zone.
func canonicalAddr(addr net.Addr) netip.AddrPort {
	tcpAddr, _ := addr.(*net.TCPAddr) // nil, for a peer that has already left, gives the zero address
	ap := tcpAddr.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}
