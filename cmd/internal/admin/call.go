package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/processor"
)

const (
	// maxTokenCalls is how many calls may wait under one tenant's tokens. Each has one of the
	// connections to the admin address, which all tenants share.
	maxTokenCalls = 128
	// callGrace is how long a call still has once the daemon begins to stop, or to hand over.
	callGrace = 500 * time.Millisecond
)

// Call sends a message to connections of the tenant's, and returns the first answer.
func (c *Client) Call(ctx context.Context, m Message, wait time.Duration) (sent Sent, _ error) {
	m.Wait = wait.String()
	ctx, cancel := context.WithTimeout(ctx, min(wait, control.MaxWait)+requestTimeout)
	defer cancel()
	resp, err := send(ctx, c.patient(), sendMessage, scope{}, m)
	if err != nil {
		return sent, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxRequestBytes)).Decode(&sent); err != nil {
		return sent, fmt.Errorf("cannot read the daemon's answer: %w", err)
	}
	return sent, nil
}

// exchange is a request as the server has it, for an operation that outlasts the usual limits.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// leaveSlot stops the request from counting among those in progress under its tenant's tokens.
	leaveSlot func()
}

func (s *server) call(sc scope, tenant string, m processor.Message, waitText string) (Sent, error) {
	wait, err := time.ParseDuration(waitText)
	if err != nil {
		return Sent{}, refuse(http.StatusBadRequest, `"wait" is a duration with a unit, such as "10s"`)
	}
	if !sc.caller.operator {
		if err := s.calls.add(tenant); err != nil {
			return Sent{}, err
		}
		defer s.calls.remove(tenant)
		sc.leaveSlot()
	}
	call, err := s.Control.Topics.Call(tenant, m, wait)
	if err != nil {
		return Sent{}, callFailure(err, m, wait)
	}
	_ = http.NewResponseController(sc.w).SetWriteDeadline(time.Now().Add(wait + requestTimeout)) // fails only if the caller has gone
	s.await(sc.r.Context(), call)
	// The token may have been revoked meanwhile.
	if _, err := s.identify(sc.r); err != nil {
		return Sent{}, err
	}
	answer, err := call.Result()
	if err != nil {
		return Sent{}, callFailure(err, m, wait)
	}
	return Sent{Sent: control.Sent{Count: answer.Count, Fleet: answer.Fleet}, Conn: answer.Conn, Answer: json.RawMessage(answer.JSON)}, nil
}

// await returns once call has a Result. It abandons the call if the caller leaves or the daemon stops.
func (s *server) await(ctx context.Context, call *control.Call) {
	defer call.Abandon()
	select {
	case <-call.Done():
	case <-ctx.Done():
	case <-s.closing.Done():
		select {
		case <-call.Done():
		case <-time.After(callGrace):
		}
	}
}

// callFailure gives the reason for which a call has no answer its status, and its advice.
func callFailure(err error, m processor.Message, wait time.Duration) error {
	switch {
	case errors.Is(err, control.ErrNobody):
		return refuse(http.StatusNotFound, "%v", Nobody(m.Topic, m.Conn))
	case errors.Is(err, control.ErrTooManyCalls):
		return refuse(http.StatusTooManyRequests, "%v; try again when one ends", err)
	case errors.Is(err, control.ErrNoTurn), errors.Is(err, control.ErrUnreported):
		return refuse(http.StatusGatewayTimeout, "no answer within %v: %v; try again, or wait longer", wait, err)
	case errors.Is(err, control.ErrUnanswered):
		return refuse(http.StatusGatewayTimeout, "no answer within %v: the message was sent, and no rule has set @tcp.res.answer since; txco trace shows what the device said", wait)
	case errors.Is(err, control.ErrClosed):
		return refuse(http.StatusBadGateway, "%v; it may have got the message", err)
	case errors.Is(err, control.ErrCutOff):
		return refuse(http.StatusServiceUnavailable, "%v; check PostgreSQL", err)
	case errors.Is(err, control.ErrAbandoned):
		return refuse(http.StatusServiceUnavailable, "no answer yet, and the daemon is stopping or being upgraded; the device may have got the message")
	}
	return err
}
