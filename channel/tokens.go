package channel

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"sync"
)

var errRevoked = errors.New("the client's token has been removed")

// tokenList is the tokens that admit a client.
type tokenList struct {
	mu     sync.Mutex
	tokens map[[sha256.Size]byte]*acceptedToken // by digest
}

// acceptedToken is a token's time on the list.
type acceptedToken struct {
	listed context.Context // ends when the token is removed
	remove context.CancelFunc
}

func (l *tokenList) set(tokens ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	previous := l.tokens
	l.tokens = map[[sha256.Size]byte]*acceptedToken{}
	for _, text := range tokens {
		if text == "" {
			continue
		}
		digest := sha256.Sum256([]byte(text))
		token := previous[digest]
		if token == nil {
			token = new(acceptedToken)
			token.listed, token.remove = context.WithCancel(context.Background())
		}
		l.tokens[digest] = token
	}
	for digest, token := range previous {
		if l.tokens[digest] == nil {
			token.remove()
		}
	}
}

// find returns nil for a token that is not on the list. It compares digests, so that
// not even the length shows in the time taken.
func (l *tokenList) find(presented string) (found *acceptedToken) {
	got := sha256.Sum256([]byte(presented))
	l.mu.Lock()
	defer l.mu.Unlock()
	for digest, token := range l.tokens {
		if subtle.ConstantTimeCompare(got[:], digest[:]) == 1 {
			found = token
		}
	}
	return found
}

// admitter returns a ConnOptions.Admit for one client, and a context that ends with
// errRevoked when the token that it admitted is removed. The caller must call release.
func (l *tokenList) admitter(ctx context.Context) (_ context.Context, admit func(string) error, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := func() bool { return false }
	admit = func(presented string) error {
		token := l.find(presented)
		if token == nil {
			return ErrUnauthorized
		}
		unwatch = context.AfterFunc(token.listed, func() { cancel(errRevoked) })
		return nil
	}
	return ctx, admit, func() {
		unwatch()
		cancel(nil)
	}
}
