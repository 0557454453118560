package control

import (
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/vault"
)

// The kinds of refused change, for errors.Is. The error's own text names the
// cause and the fix.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid")
	ErrConflict = errors.New("conflict")
)

var (
	// ErrUnavailable reports that the store cannot be reached or written for now.
	ErrUnavailable = store.ErrUnavailable
	// ErrWrongKey reports that the store's secrets are under another key than the one given.
	ErrWrongKey = vault.ErrWrongKey
)

type refusal struct {
	kind    error
	message string
}

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// invalid returns err as an ErrInvalid with the same text, or nil if it is nil.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &refusal{ErrInvalid, err.Error()}
}
