package tunnel

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/txco/txco/channel/hostname"
)

// credentials are what a client shows to a host at a URL, and what it trusts.
type credentials struct {
	tokens tokens
	tls    *tls.Config // nil for the system's roots
}

func readCredentials(o RemoteOptions) (c credentials, err error) {
	if o.CAFile != "" {
		roots, err := ReadRoots(o.CAFile)
		if err != nil {
			return c, fmt.Errorf("--ca-file: %w", err)
		}
		c.tls = &tls.Config{RootCAs: roots}
	}
	c.tokens, err = clientTokens(o)
	return c, err
}

func clientTokens(o RemoteOptions) (tokens, error) {
	given, err := givenTokens(o.TokenFile)
	switch {
	case err != nil || given.source != "":
		return given, err
	case o.URL.Query().Has("tkn"):
		return tokens{source: "the URL"}, nil
	case o.DataDir == "" || !hostname.IsLoopback(o.URL.Hostname()):
		return tokens{}, nil
	}
	minted, err := readTokens(filepath.Join(o.DataDir, mintedName))
	if errors.Is(err, fs.ErrNotExist) {
		return tokens{}, nil // the host has yet to start, or wants no token
	}
	return minted, err
}

func (c credentials) equal(other credentials) bool {
	return c.tokens.first() == other.tokens.first() && (c.tls == nil || c.tls.RootCAs.Equal(other.tls.RootCAs))
}
