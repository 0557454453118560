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
	token token
	tls   *tls.Config // nil for the system's roots
}

func readCredentials(o RemoteOptions) (c credentials, err error) {
	if o.CAFile != "" {
		roots, err := ReadRoots(o.CAFile)
		if err != nil {
			return c, fmt.Errorf("--ca-file: %w", err)
		}
		c.tls = &tls.Config{RootCAs: roots}
	}
	c.token, err = clientToken(o)
	return c, err
}

func clientToken(o RemoteOptions) (token, error) {
	given, err := givenTokens(o.TokenFile)
	switch {
	case err != nil || given.source != "":
		return given.first(), err
	case o.URL.Query().Has("tkn"):
		return token{source: "the URL"}, nil
	case o.DataDir == "" || !hostname.IsLoopback(o.URL.Hostname()):
		return token{}, nil
	}
	minted, err := readToken(filepath.Join(o.DataDir, mintedName))
	if errors.Is(err, fs.ErrNotExist) {
		return token{}, nil // the host has yet to start, or wants no token
	}
	return minted, err
}

func (c credentials) equal(other credentials) bool {
	return c.token == other.token && (c.tls == nil || c.tls.RootCAs.Equal(other.tls.RootCAs))
}
