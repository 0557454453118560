package channel

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"sync"

	"github.com/txco/txco/channel/internal/policy"
)

var errRevoked = errors.New("the client's token has been removed")

// fixedGate is the Gate of a list of tokens and an allow list.
type fixedGate struct {
	policy.List

	mu     sync.Mutex
	tokens map[[sha256.Size]byte]*acceptedToken // by digest
}

// acceptedToken is a token's time on the list.
type acceptedToken struct {
	listed context.Context // ends when the token is removed
	remove context.CancelFunc
}

func (g *fixedGate) setTokens(tokens ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	previous := g.tokens
	g.tokens = map[[sha256.Size]byte]*acceptedToken{}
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
		g.tokens[digest] = token
	}
	for digest, token := range previous {
		if g.tokens[digest] == nil {
			token.remove()
		}
	}
}

// find returns nil for a token that is not on the list. It compares digests, so that
// not even the length shows in the time taken.
func (g *fixedGate) find(presented string) (found *acceptedToken) {
	got := sha256.Sum256([]byte(presented))
	g.mu.Lock()
	defer g.mu.Unlock()
	for digest, token := range g.tokens {
		if subtle.ConstantTimeCompare(got[:], digest[:]) == 1 {
			found = token
		}
	}
	return found
}

// Admit implements Gate.
func (g *fixedGate) Admit(presented string) bool { return g.find(presented) != nil }

// admitter returns a ConnOptions.Admit for one client, and a context that ends with
// errRevoked when the token that it admitted is removed. The caller must call release.
func (g *fixedGate) admitter(ctx context.Context) (_ context.Context, admit func(string) error, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := func() bool { return false }
	admit = func(presented string) error {
		token := g.find(presented)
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
