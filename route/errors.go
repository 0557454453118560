package route

import (
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/vault"
)

// Why a connection or an event was not served.
var (
	ErrUnrouted  = errors.New("no route")
	ErrRerouted  = errors.New("the connection's route no longer stands")
	ErrTimeout   = engine.ErrTimeout
	ErrExhausted = errors.New("the connect run exhausted a budget")
	// ErrConnectFailed is a failure in the connect run that no rule handled.
	ErrConnectFailed = errors.New(`a rule failed in the connect run; if it is meant for messages, add WHEN @tcp.phase == "line", or else handle @error in a later scope`)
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
