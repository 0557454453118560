package tunnel

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/txco/txco/cmd/internal/keyfile"
)

// TokenEnv names the variable that may hold the token itself.
const TokenEnv = "TXCO_AHP_TOKEN"

const (
	mintedName    = "ahp.token"
	maxTokenBytes = 4 << 10
)

var errNoDataDir = errors.New("no data directory is set; name one with --data-dir")

// token is a secret and where it came from. The zero token is none.
type token struct{ value, source string }

// givenToken returns the token in file, else the one in the environment, else none.
func givenToken(file string) (token, error) {
	if file != "" {
		t, err := readToken(file)
		if err != nil {
			return t, fmt.Errorf("--token-file: %w", err)
		}
		return t, nil
	}
	if text := os.Getenv(TokenEnv); text != "" {
		return parseToken(text, TokenEnv)
	}
	return token{}, nil
}

// ReadToken returns the token in a file.
func ReadToken(file string) (string, error) {
	t, err := readToken(file)
	return t.value, err
}

func readToken(file string) (token, error) {
	text, err := keyfile.Read(file)
	if err != nil {
		return token{}, err
	}
	return parseToken(string(text), file)
}

func parseToken(text, source string) (token, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return token{}, fmt.Errorf("%s is empty; put the token in it", source)
	case len(text) > maxTokenBytes || strings.ContainsFunc(text, unicode.IsControl):
		return token{}, fmt.Errorf("%s must hold only the token: one line of text, %d bytes at most", source, maxTokenBytes)
	}
	return token{text, source}, nil
}

// mintedToken returns the data directory's token, which it makes if there is none.
func mintedToken(dataDir string) (token, error) {
	if dataDir == "" {
		return token{}, errNoDataDir
	}
	file := filepath.Join(dataDir, mintedName)
	if _, err := keyfile.Mint(file, rand.Text()); err != nil {
		return token{}, fmt.Errorf("cannot mint a token: %w\nname a directory that you can write with --data-dir, or give --token-file", err)
	}
	return readToken(file)
}

// ReadRoots returns the certificates in a PEM file.
func ReadRoots(file string) (*x509.CertPool, error) {
	text, err := keyfile.Read(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, nil
}
