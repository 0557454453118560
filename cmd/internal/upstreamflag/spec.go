package upstreamflag

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/tunnel"
)

var (
	plainWord = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	slug      = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
)

// Spec describes one upstream.
type Spec struct {
	Name      string
	URL       *url.URL
	TokenFile string
	CAFile    string // "" is the system's roots
	Tenants   []string
	// These are as in channel.ClientOptions.
	AllowPlainHTTP, TokenInURL bool
}

// Parse reads entries of the form NAME=URL;token-file=F;tenants=a|b[;option]...
// Its errors never quote a URL, which may hold a secret.
func Parse(entries []string) ([]Spec, error) {
	var specs []Spec
	for i, entry := range entries {
		name, rest, named := strings.Cut(entry, "=")
		if !named || !plainWord.MatchString(name) {
			return nil, fmt.Errorf(`entry %d has no name: write NAME=URL;token-file=FILE;tenants=a|b, with no comma or space, and a NAME of letters, digits, "_", "-" and "."`, i+1)
		}
		if slices.ContainsFunc(specs, func(s Spec) bool { return s.Name == name }) {
			return nil, fmt.Errorf("the name %q is used twice; give each upstream its own", name)
		}
		spec := Spec{Name: name}
		if err := spec.parse(rest); err != nil {
			return nil, fmt.Errorf("upstream %q: %w", name, err)
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

func (s *Spec) parse(text string) (err error) {
	parts := strings.Split(text, ";")
	s.URL, err = tunnel.ParseURL(parts[0])
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, option := range parts[1:] {
		key, value, hasValue := strings.Cut(option, "=")
		key = strings.ToLower(key)
		if seen[key] {
			return fmt.Errorf("the option %s is given twice", key)
		}
		seen[key] = true
		if err := s.setOption(key, value, hasValue); err != nil {
			return err
		}
	}
	switch {
	case s.URL.User != nil || s.URL.Query().Has("tkn"):
		return errors.New("the URL holds a credential: put the token in a file, and name it with ;token-file=")
	case s.TokenFile == "":
		return errors.New("it has no token: add ;token-file=FILE")
	case s.Tenants == nil:
		return errors.New("it is open to no tenant: list them, as in ;tenants=default or ;tenants=acme|globex")
	case s.CAFile != "" && s.URL.Scheme == "ws":
		return errors.New(";ca-file= does not apply to ws://, which is not encrypted: use wss://")
	}
	if err := channel.CheckEncrypted(s.URL); err != nil && !s.AllowPlainHTTP {
		return fmt.Errorf("%w: use wss://, or add ;allow-plain-http", err)
	}
	return nil
}

func (s *Spec) setOption(key, value string, hasValue bool) error {
	switch key {
	case "allow-plain-http":
		s.AllowPlainHTTP = true
		return refuseValue(key, hasValue)
	case "token-in-url":
		s.TokenInURL = true
		return refuseValue(key, hasValue)
	case "token-file":
		s.TokenFile = value
	case "ca-file":
		s.CAFile = value
	case "tenants":
		s.Tenants = strings.Split(value, "|")
		for _, tenant := range s.Tenants {
			if !slug.MatchString(tenant) {
				return fmt.Errorf("%q is not a tenant: list each one's slug, as in ;tenants=acme|globex", tenant)
			}
		}
	case "":
		return errors.New(`an option is empty: remove the stray ";" or the space after it`)
	default:
		return fmt.Errorf("unknown option %q: the options are token-file=, tenants=, ca-file=, allow-plain-http and token-in-url", key)
	}
	if value == "" {
		return fmt.Errorf("the option %s needs a file, as in ;%[1]s=FILE", key)
	}
	return nil
}

// refuseValue keeps ;option=false from turning the option on.
func refuseValue(key string, hasValue bool) error {
	if hasValue {
		return fmt.Errorf("the option %s takes no value: write ;%[1]s or leave it out", key)
	}
	return nil
}

// Check returns what Open would find wrong with the specs' files. It connects to nothing.
func Check(specs []Spec) error {
	for _, spec := range specs {
		if _, err := spec.clientOptions(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Spec) clientOptions() (o channel.ClientOptions, err error) {
	o.URL, o.Persist = s.URL.String(), true
	o.AllowPlainHTTP, o.TokenInURL = s.AllowPlainHTTP, s.TokenInURL
	o.Token, err = tunnel.ReadToken(s.TokenFile)
	if err != nil {
		return o, fmt.Errorf("upstream %q: token-file: %w", s.Name, err)
	}
	if s.CAFile != "" {
		o.TLS = new(tls.Config)
		o.TLS.RootCAs, err = tunnel.ReadRoots(s.CAFile)
		if err != nil {
			return o, fmt.Errorf("upstream %q: ca-file: %w", s.Name, err)
		}
	}
	return o, nil
}
