package tunnel

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/cmd/internal/keyfile"
)

// TokenEnv names the variable that may hold the token itself.
const TokenEnv = "TXCO_AHP_TOKEN"

const (
	mintedName    = "ahp.token"
	maxTokenBytes = 4 << 10
	// A host refuses a token under minTokenChars, which could be found by trying
	// them all, and warns of one under soundTokenChars.
	minTokenChars   = 3
	soundTokenChars = 16
)

var errNoDataDir = errors.New("no data directory is set; name one with --data-dir")

// tokens are those of one file or variable. The zero value is none.
type tokens struct {
	values []string
	source string
}

// first is the one that a client shows, or "".
func (t tokens) first() string { return cmp.Or(t.values...) }

func (t tokens) anyShorterThan(chars int) bool {
	return slices.ContainsFunc(t.values, func(value string) bool { return utf8.RuneCountInString(value) < chars })
}

// checkLength holds tokens to a host's minimum.
func (t tokens) checkLength() error {
	if t.anyShorterThan(minTokenChars) {
		return fmt.Errorf("a token in %s is short enough to guess: it needs %d characters at least, and should have %d\nmake one with `openssl rand -hex 32`", t.source, minTokenChars, soundTokenChars)
	}
	return nil
}

// givenTokens returns the tokens in file, else those in the environment, else none.
func givenTokens(file string) (tokens, error) {
	if file != "" {
		t, err := readTokens(file)
		if err != nil {
			return t, fmt.Errorf("--token-file: %w", err)
		}
		return t, nil
	}
	if text := os.Getenv(TokenEnv); text != "" {
		return parseTokens(text, TokenEnv)
	}
	return tokens{}, nil
}

// ReadToken returns the first token in a file.
func ReadToken(file string) (string, error) {
	t, err := readTokens(file)
	return t.first(), err
}

func readTokens(file string) (tokens, error) {
	text, err := keyfile.Read(file)
	if err != nil {
		return tokens{}, err
	}
	return parseTokens(string(text), file)
}

// parseTokens reads a token from each line that is not blank.
func parseTokens(text, source string) (tokens, error) {
	t := tokens{source: source}
	lines := strings.Split(text, "\n")
	several := strings.Contains(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		// Files that were joined may each have brought a byte-order mark.
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		switch {
		case line == "":
			continue
		case len(line) > maxTokenBytes || strings.ContainsFunc(line, unicode.IsControl):
			return tokens{}, fmt.Errorf("line %d of %s is not a token: that is text, %d bytes at most", i+1, source, maxTokenBytes)
		case several && (line[0] == '#' || strings.ContainsFunc(line, unicode.IsSpace)), strings.HasPrefix(line, "# "):
			// A comment, or the heading of a PEM file, must not become a way in.
			return tokens{}, fmt.Errorf("line %d of %s is not a token: write one on each line, with no spaces, labels or # comments", i+1, source)
		}
		t.values = append(t.values, line)
	}
	if len(t.values) == 0 {
		return tokens{}, fmt.Errorf("%s is empty; put the token in it", source)
	}
	// A list is a host's, whoever reads it. A lone token may be another vendor's.
	if err := t.checkLength(); several && err != nil {
		return tokens{}, err
	}
	return t, nil
}

// mintedTokens returns the data directory's tokens, and makes one if there is none.
func mintedTokens(dataDir string) (tokens, error) {
	if dataDir == "" {
		return tokens{}, errNoDataDir
	}
	file := filepath.Join(dataDir, mintedName)
	if _, err := keyfile.Mint(file, rand.Text()); err != nil {
		return tokens{}, fmt.Errorf("cannot mint a token: %w\nname a directory that you can write with --data-dir, or give --token-file", err)
	}
	return readTokens(file)
}

// hostTokens returns the tokens that a host accepts.
func hostTokens(file, dataDir string) (tokens, error) {
	t, err := givenTokens(file)
	if err == nil && t.source == "" {
		t, err = mintedTokens(dataDir)
	}
	if err != nil {
		return tokens{}, err
	}
	return t, t.checkLength()
}

// ReadRoots returns the certificates in a PEM file.
func ReadRoots(file string) (*x509.CertPool, error) {
	text, err := keyfile.Read(file)
	if err != nil {
		return nil, err
	}
	// Files that were joined may each have brought a byte-order mark, which would hide a block.
	text = bytes.ReplaceAll(text, []byte("\ufeff"), nil)
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, nil
}
