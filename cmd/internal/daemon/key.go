package daemon

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/txco/txco/cmd/internal/keyfile"
)

const (
	secretKeyName  = "secret.key"
	secretKeyBytes = 32
)

// NewSecretKey returns a random key to encrypt secrets under.
func NewSecretKey() []byte {
	key := make([]byte, secretKeyBytes)
	_, _ = rand.Read(key) // never fails
	return key
}

// ReadSecretKey reads a key from a file that holds it as base64.
func ReadSecretKey(file string) ([]byte, error) {
	text, err := keyfile.Read(file)
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(key) != secretKeyBytes {
		return nil, fmt.Errorf("%s must hold %d bytes as base64, as `openssl rand -base64 %[2]d` prints them", file, secretKeyBytes)
	}
	return key, nil
}

// ownSecretKey returns the key in file, which it mints if there is none.
func ownSecretKey(file string) (key []byte, minted bool, err error) {
	minted, err = keyfile.Mint(file, base64.StdEncoding.EncodeToString(NewSecretKey()))
	if err != nil {
		return nil, false, fmt.Errorf("cannot mint a key for secrets: %w\ngive one with --secret-key-file", err)
	}
	key, err = ReadSecretKey(file)
	return key, minted, err
}
