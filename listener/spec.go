package listener

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/txco/txco/channel/hostname"

	"github.com/txco/txco/listener/tcp"
)

const (
	defaultName    = "default"
	defaultHandler = "line"

	// activatedPrefix begins the address of a socket that systemd has bound.
	activatedPrefix = "systemd:"
	// maxProtocolBytes is the longest name that ALPN can carry.
	maxProtocolBytes = 255
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// Spec describes one listener.
type Spec struct {
	Name    string // "" is "default"
	Addr    string // host:port, or systemd:NAME
	Handler string // "" is "line"

	// TLS ends TLS here. SelfSigned does so with the development certificate.
	TLS, SelfSigned bool
	// StartTLS leaves a connection plain until its rules ask for TLS.
	StartTLS bool
	// ALPN lists the protocols that TLS negotiates, the most preferred first.
	ALPN []string
	// ClientCA, if not empty, is a PEM file of authorities. A client must show a
	// certificate that one of them signed.
	ClientCA string
	// Passthrough reads the SNI from the ClientHello and leaves the stream encrypted.
	Passthrough bool
	// Postgres lets a client ask for TLS as PostgreSQL's do, ahead of its ClientHello.
	Postgres bool
	// Proxy, if not empty, lists the only networks that may connect. They must
	// send a PROXY protocol v2 header.
	Proxy []netip.Prefix
	// AllowPlainHTTP lets the handler "ahp" take tokens from beyond loopback with
	// neither TLS nor an edge.
	AllowPlainHTTP bool
	// Idle, if not nil, replaces Options.IdleTimeout.
	Idle *time.Duration
}

// ParseSpecs reads listeners written as "[name=]addr[;option]...". Each value
// holds any number of them, separated by commas or white space.
func ParseSpecs(values []string) ([]Spec, error) {
	var specs []Spec
	names, addrs := map[string]bool{}, map[string]bool{}
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for _, entry := range strings.FieldsFunc(strings.Join(values, ","), isSeparator) {
		spec, err := parseSpec(entry)
		switch {
		case err != nil:
		case spec.Name != "" && names[spec.Name]:
			err = fmt.Errorf("the name %q is used twice; give each listener its own", spec.Name)
		case addrs[spec.Addr] && (spec.activated() || !strings.HasSuffix(spec.Addr, ":0")):
			err = fmt.Errorf("the address %s is used twice; give each listener its own port", spec.Addr)
		}
		if err != nil {
			return nil, fmt.Errorf("listener %q: %w", entry, err)
		}
		names[spec.Name], addrs[spec.Addr] = true, true
		specs = append(specs, spec.withDefaults())
	}
	return specs, nil
}

func parseSpec(entry string) (Spec, error) {
	parts := strings.Split(entry, ";")
	spec := Spec{Addr: parts[0]}
	if name, addr, named := strings.Cut(parts[0], "="); named {
		if !plainWord.MatchString(name) {
			return Spec{}, fmt.Errorf(`%q is not a name: use letters, digits, "_", "-" and ".", and put ";" before each option`, name)
		}
		spec.Name, spec.Addr = name, addr
	}
	if err := checkAddr(spec.Addr); err != nil {
		return Spec{}, err
	}
	seen := map[string]bool{}
	for _, option := range parts[1:] {
		key, value, hasValue := strings.Cut(option, "=")
		key = strings.ToLower(key)
		if seen[key] {
			return Spec{}, fmt.Errorf("the option %s is given twice", key)
		}
		seen[key] = true
		if err := spec.setOption(key, value, hasValue); err != nil {
			return Spec{}, err
		}
	}
	return spec, spec.withDefaults().check()
}

func checkAddr(addr string) error {
	if name, ok := strings.CutPrefix(addr, activatedPrefix); ok {
		if !plainWord.MatchString(name) {
			return fmt.Errorf("%q is not a socket's name: write systemd:NAME, with the FileDescriptorName= of its unit", name)
		}
		return nil
	}
	if _, err := parseNetwork(addr); err == nil {
		return fmt.Errorf(`%s has no port: write host:port, or join the networks of ;proxy= with "|", since commas and spaces separate listeners`, addr)
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return fmt.Errorf(`%q is not an address: write host:port, such as :5050 or [::1]:5050, then each option after a ";" with no spaces`, addr)
	}
	_, err = hostname.ListenAddress(host, port)
	return err
}

func (s *Spec) setOption(key, value string, hasValue bool) error {
	switch key {
	case "tls", "self-signed", "passthrough", "starttls", "postgres", "allow-plain-http":
		if hasValue {
			return fmt.Errorf("the option %s takes no value: write ;%[1]s or leave it out", key)
		}
		s.Passthrough, s.StartTLS = s.Passthrough || key == "passthrough", s.StartTLS || key == "starttls"
		s.AllowPlainHTTP = s.AllowPlainHTTP || key == "allow-plain-http"
		s.Postgres = s.Postgres || key == "postgres"
		s.SelfSigned = s.SelfSigned || key == "self-signed"
		s.TLS = s.TLS || s.SelfSigned || key == "tls"
	case "alpn":
		s.ALPN = strings.Split(value, "|")
	case "client-ca":
		s.ClientCA = value
		if value == "" {
			return errors.New("the option client-ca needs a file, as in ;client-ca=/etc/txco/clients.pem")
		}
	case "handler":
		s.Handler = value
		if value == "" {
			return errors.New("the option handler needs a name, as in ;handler=echo")
		}
	case "idle":
		idle, err := time.ParseDuration(value)
		if err != nil || idle < 0 {
			return fmt.Errorf("%q is not an idle timeout: write ;idle=30s or ;idle=5m, or ;idle=0 for none", value)
		}
		s.Idle = &idle
	case "proxy":
		for text := range strings.SplitSeq(value, "|") {
			network, err := parseNetwork(text)
			if err != nil {
				return fmt.Errorf("%q is not a network: list the edge's CIDRs or IP addresses, as in ;proxy=172.16.0.0/12|fdaa::/8", text)
			}
			s.Proxy = append(s.Proxy, network)
		}
	case "":
		return errors.New(`an option is empty: remove the stray ";" or the space after it`)
	default:
		return fmt.Errorf("unknown option %q: the options are tls, self-signed, starttls, alpn=, client-ca=, passthrough, postgres, proxy=, handler=, allow-plain-http and idle=", key)
	}
	return nil
}

// parseNetwork reads a CIDR or one address. Peers are unmapped before they are
// matched, so an IPv4-mapped network is unmapped too.
func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		text = fmt.Sprintf("%s/%d", text, addr.BitLen())
	}
	network, err := netip.ParsePrefix(text)
	network = network.Masked()
	if network.Addr().Is4In6() {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network, err
}

func (s Spec) withDefaults() Spec {
	s.Name = cmp.Or(s.Name, defaultName)
	s.Handler = cmp.Or(s.Handler, defaultHandler)
	s.TLS = s.TLS || s.SelfSigned
	return s
}

func (s Spec) activated() bool { return strings.HasPrefix(s.Addr, activatedPrefix) }

// Validate returns what Listen would find wrong with s or its files. It binds nothing.
func (s Spec) Validate() error {
	err := s.withDefaults().check()
	if err == nil && s.ClientCA != "" {
		_, err = readClientCAs(s.ClientCA)
	}
	return err
}

// check refuses a handler that does not exist, and options that do not combine.
func (s Spec) check() error {
	if s.TLS && len(s.Proxy) > 0 {
		return errors.New(";proxy= does not combine with ;tls or ;self-signed: end TLS either here or at the edge")
	}
	if s.StartTLS && (!s.TLS || s.Handler != defaultHandler) {
		return errors.New(";starttls needs a certificate and the line handler: add ;tls or ;self-signed, and no ;handler=")
	}
	if s.Passthrough && s.TLS {
		return errors.New(";passthrough does not combine with ;tls or ;self-signed: end TLS either here or at the backend")
	}
	if s.Passthrough && (s.Handler == defaultHandler || s.Handler == "echo" || s.Handler == "ahp") {
		return fmt.Errorf(";passthrough leaves the stream encrypted, which %s cannot read: add ;handler=forward", s.Handler)
	}
	if s.Postgres && !s.TLS && !s.Passthrough {
		return errors.New(";postgres answers a client's request for TLS: add ;tls, ;self-signed or ;passthrough")
	}
	if s.Postgres && (s.StartTLS || len(s.ALPN) > 0) {
		return errors.New(";postgres starts TLS and sets the ALPN protocol itself: leave out ;starttls and ;alpn=")
	}
	if !s.TLS && (len(s.ALPN) > 0 || s.ClientCA != "") {
		return errors.New(";alpn= and ;client-ca= need TLS to end here: add ;tls or ;self-signed")
	}
	if s.AllowPlainHTTP && s.Handler != "ahp" {
		return errors.New(";allow-plain-http applies only to ;handler=ahp: leave it out")
	}
	if !s.activated() {
		if err := s.checkExposure(s.Addr); err != nil {
			return err
		}
	}
	for _, protocol := range s.ALPN {
		switch {
		case protocol == "" || len(protocol) > maxProtocolBytes:
			return fmt.Errorf("%q is not a protocol: list names of 1 to %d bytes, as in ;alpn=mqtt|irc", protocol, maxProtocolBytes)
		case protocol == challengeProtocol:
			return fmt.Errorf("leave %s out of ;alpn=: every ;tls listener answers it already", protocol)
		}
	}
	if names := Handlers(); !slices.Contains(names, s.Handler) {
		return fmt.Errorf("unknown handler %q: this build has %s", s.Handler, strings.Join(names, ", "))
	}
	return nil
}

// Handlers returns the names that ;handler= takes, sorted.
func Handlers() []string {
	names := slices.AppendSeq([]string{defaultHandler}, maps.Keys(tcp.Handlers()))
	slices.Sort(names)
	return names
}

// checkExposure refuses a tunnel host on addr if its clients' tokens could be overheard.
func (s Spec) checkExposure(addr string) error {
	host, _, _ := net.SplitHostPort(addr)
	if s.Handler != "ahp" || s.TLS || len(s.Proxy) > 0 || s.AllowPlainHTTP || hostname.IsLoopback(host) {
		return nil
	}
	return fmt.Errorf(";handler=ahp on %s would take tokens and data over plain HTTP from beyond loopback: "+
		"add ;tls or ;proxy=, listen on 127.0.0.1, or add ;allow-plain-http if the network or a proxy in front protects it", addr)
}
