package txtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/txco/txco/cmd/internal/sandbox"
	"github.com/txco/txco/route"
)

// ParseFacts reads what may follow connect, less the options of a transcript's own.
func ParseFacts(text string) (sandbox.Facts, error) {
	c, err := parseConnect(text)
	switch {
	case err != nil:
	case c.name != "" || c.eol != "\n":
		err = errors.New("as and crlf are for transcripts only")
	case !c.at.IsZero():
		err = errors.New("at is for transcripts only")
	}
	return c.facts, err
}

// parseResume reads the options of a connect, and then what the connection has.
func parseResume(text string) (connect, error) {
	options, standing, _ := strings.Cut(" "+text, " {")
	c, err := parseConnect(options)
	c.facts.Standing = json.RawMessage("{" + standing)
	if !json.Valid(c.facts.Standing) {
		err = errors.New(`resume ends with an object like @tcp.res, as in: resume {"state":{"user":"ann"},"frame":"resp"}`)
	}
	return c, err
}

var connID = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

func parseConnect(text string) (c connect, err error) {
	c = connect{facts: sandbox.DefaultFacts(), eol: "\n"}
	f := &c.facts
	for option := range strings.FieldsSeq(text) {
		name, value, valued := strings.Cut(option, "=")
		name = strings.ToLower(name)
		switch {
		case name == "crlf" && !valued:
			c.eol = "\r\n"
		case name == "verified" && !valued:
			f.Verified = true
		case name == "tls" && (!valued || value == "1.2" || value == "1.3"):
			f.TLS.Version = "TLS " + cmp.Or(value, "1.3")
		case name == "as" && value != "":
			c.name = value
		case name == "sni" && value != "":
			f.TLS.SNI = value
		case name == "alpn" && value != "":
			f.TLS.ALPN = value
		case name == "id" && connID.MatchString(value):
			f.ID = value
		case name == "at":
			c.at, err = parseTime(name, value)
		case name == "client":
			f.Client, err = parseAddr(value, f.Client.Port())
		case name == "local":
			f.Local, err = parseAddr(value, f.Local.Port())
		default:
			err = fmt.Errorf("%q is not one of client=ADDR, local=ADDR, tls, tls=1.2, sni=HOST, verified, alpn=NAME, id=HEX, at=TIME, crlf and as=NAME", option)
		}
		if err != nil {
			return c, err
		}
	}
	if f.TLS != (route.TLS{}) {
		f.TLS.Enabled, f.TLS.Version = true, cmp.Or(f.TLS.Version, "TLS 1.3")
	}
	if f.Verified && f.TLS.SNI == "" {
		return c, errors.New("verified needs a hostname; add sni=HOST")
	}
	return c, nil
}

func parseAddr(text string, port uint16) (netip.AddrPort, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		both, err := netip.ParseAddrPort(text)
		if err != nil {
			return both, fmt.Errorf("%q is not an address such as 203.0.113.9 or [2001:db8::1]:4000", text)
		}
		addr, port = both.Addr(), both.Port()
	}
	return netip.AddrPortFrom(addr.Unmap().WithZone(""), port), nil
}
