package daemon

import (
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/cmd/internal/keyfile"
)

// AdminTokenEnv names the variable that may hold the operator's token itself.
const AdminTokenEnv = "TXCO_ADMIN_TOKEN"

const (
	minTokenChars = 16
	maxTokenBytes = 4 << 10
)

// ReadAdminToken returns the operator's token from file, or with no file from the
// environment.
func ReadAdminToken(file string) (string, error) {
	token, source := os.Getenv(AdminTokenEnv), AdminTokenEnv
	if file != "" {
		text, err := keyfile.Read(file)
		if err != nil {
			return "", fmt.Errorf("--admin-token-file: %w", err)
		}
		token, source = string(text), file
	}
	token = strings.TrimSpace(token)
	switch {
	case utf8.RuneCountInString(token) < minTokenChars:
		return "", fmt.Errorf("the admin token in %s is too short: it needs %d characters at least\nmake one with `openssl rand -hex 32`", source, minTokenChars)
	case len(token) > maxTokenBytes || strings.ContainsFunc(token, unicode.IsControl):
		return "", fmt.Errorf("%s must hold only the admin token: one line of text, %d bytes at most", source, maxTokenBytes)
	}
	return token, nil
}
