package tunnel

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/txco/txco/channel/hostname"
)

// A field is a name, a number, or anything in brackets.
const field = `(\[[^\[\]]*\]|[^:\[\]]*)`

var (
	localForm    = regexp.MustCompile(`^(?:` + field + `:)?` + field + `:` + field + `:` + field + `$`)
	socksForm    = regexp.MustCompile(`^(?:` + field + `:)?` + field + `$`)
	hostPortForm = regexp.MustCompile(`^` + field + `:` + field + `$`)
)

// Port is a local port that leads through the host.
type Port struct {
	Addr        string // to listen on
	Destination string // "" for SOCKS5, where each client names its own
	// BothLoopbacks has it listen on the same port of ::1 as well.
	BothLoopbacks bool
}

// ParseLocal reads the value of ssh's -L: [BIND:]PORT:HOST:HOSTPORT.
func ParseLocal(text string) (p Port, err error) {
	fields := localForm.FindStringSubmatch(text)
	if fields == nil {
		return p, errors.New("write [BIND:]PORT:HOST:HOSTPORT, such as 3000:localhost:3000, with IPv6 addresses in brackets")
	}
	p, err = localPort(text, fields[1], fields[2])
	if err == nil {
		p.Destination, err = destination(fields[3], fields[4])
	}
	return p, err
}

// ParseSOCKS reads the value of ssh's -D: [BIND:]PORT.
func ParseSOCKS(text string) (p Port, err error) {
	fields := socksForm.FindStringSubmatch(text)
	if fields == nil {
		return p, errors.New("write [BIND:]PORT, such as 1080 or [::1]:1080")
	}
	return localPort(text, fields[1], fields[2])
}

// ParseDestination reads HOST:PORT.
func ParseDestination(text string) (string, error) {
	fields := hostPortForm.FindStringSubmatch(text)
	if fields == nil {
		return "", errors.New("write HOST:PORT, such as db.internal:22 or [::1]:22")
	}
	return destination(fields[1], fields[2])
}

// localPort follows ssh: no BIND or localhost is both loopbacks, and an empty BIND
// is every interface.
func localPort(text, bind, port string) (p Port, err error) {
	p.BothLoopbacks = strings.EqualFold(bind, "localhost")
	if bind == "" && !strings.HasPrefix(text, ":") {
		bind, p.BothLoopbacks = "127.0.0.1", true
	}
	if bind == "*" {
		bind = ""
	}
	p.Addr, err = hostname.ListenAddress(unbracketed(bind), port)
	return p, err
}

func destination(host, port string) (string, error) {
	return hostname.DialAddress(unbracketed(host), port)
}

func unbracketed(host string) string {
	if len(host) > 2 && host[0] == '[' && host[len(host)-1] == ']' {
		return host[1 : len(host)-1]
	}
	return host
}

// ParseURL reads a host's address. Its error does not quote text, which may hold a token.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "ws" && u.Scheme != "wss" || u.Hostname() == "" {
		return nil, errors.New("the host's URL must look like ws://host:8765 or wss://host:8765")
	}
	if u.Port() != "" {
		if _, err := hostname.ParsePort(u.Port(), 1); err != nil {
			return nil, fmt.Errorf("the host's URL: %w", err)
		}
	}
	if !strings.Contains(u.Host, "%") { // an IPv6 zone keeps its case
		u.Host = strings.ToLower(u.Host)
	}
	return u, nil
}

// CheckOrigin refuses what no browser would send as its Origin, and so would never match.
func CheckOrigin(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || strings.Contains(text, "*") || !strings.EqualFold(u.Scheme+"://"+u.Host, strings.TrimSuffix(text, "/")) {
		return fmt.Errorf("%q is not an origin: write SCHEME://HOST[:PORT], such as https://ide.example, with no path or wildcard", text)
	}
	return nil
}
