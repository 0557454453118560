package control

import (
	"errors"
	"time"

	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/processor"
)

// MaxWait is the longest that a call may wait for its answer.
const MaxWait = 5 * time.Minute

// Call is a message whose sender waits for the first answer.
type Call = topics.Call

// Why a Call has no answer.
var (
	ErrNobody       = topics.ErrNobody
	ErrUnreported   = topics.ErrUnreported
	ErrTooManyCalls = topics.ErrTooMany
	ErrNoTurn       = topics.ErrNoTurn
	ErrUnanswered   = topics.ErrUnanswered
	ErrClosed       = topics.ErrClosed
	ErrCutOff       = topics.ErrCutOff
	ErrAbandoned    = topics.ErrAbandoned
)

// Call sends a message to a tenant's connections, whose rules are to answer it within wait.
func (t Topics) Call(slug string, m processor.Message, wait time.Duration) (*Call, error) {
	if wait <= 0 || wait > MaxWait {
		return nil, refuse(ErrInvalid, "a call cannot wait for %v; give a time above 0 and up to %.0fm, such as 10s", wait, MaxWait.Minutes())
	}
	space, err := t.spaceOf(slug)
	if err != nil {
		return nil, err
	}
	call, err := space.Call(m, wait)
	if errors.Is(err, ErrTooManyCalls) {
		return nil, err
	}
	return call, sendFailure(err)
}
