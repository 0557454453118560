package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/txco/txco/route"
)

// watchTraces answers with one Trace on each line, for as long as the caller stays.
var watchTraces = endpoint[none, route.Trace]{"GET", "/v1/traces"}

const (
	maxWatchers       = 16 // of one tenant
	traceWriteTimeout = 30 * time.Second
	// traceGrace is how long a watcher has, at shutdown, to take what is left.
	traceGrace = 250 * time.Millisecond
)

var errTooManyWatchers = fmt.Errorf("%d traces of this tenant are running already; stop one", maxWatchers)

// Trace calls attached once runs are being watched, and then show for each run of
// the stack, or with no stack for all. It returns nil if the daemon shuts down.
func (c *Client) Trace(ctx context.Context, stack string, attached func(), show func(route.Trace) error) error {
	resp, err := send(ctx, c, watchTraces, scope{stack: stack}, none{})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	attached()

	body := &io.LimitedReader{R: resp.Body}
	for dec := json.NewDecoder(body); ; {
		body.N = maxRequestBytes
		var t route.Trace
		if err := dec.Decode(&t); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the trace broke off: %w\neither the daemon has gone, or this output went unread for %v", err, traceWriteTimeout)
		}
		if err := show(t); err != nil {
			return err
		}
	}
}

func (s *server) trace(w http.ResponseWriter, r *http.Request, sc scope) error {
	if _, err := s.Router.Stacks(r.Context(), sc.filter()); err != nil { // as for an unknown tenant
		return err
	}
	if !s.watchers.add(sc.tenant) {
		return errTooManyWatchers
	}
	defer s.watchers.remove(sc.tenant)
	traces, stop := s.Router.Watch(route.WatchOptions{Tenant: sc.filter(), Stack: sc.stack})
	defer stop()

	out, release := openStream(s.closing, w)
	defer release()
	for err := out.write(nil); err == nil; {
		select {
		case t := <-traces:
			err = out.write(&t)
		case <-r.Context().Done():
			return nil
		case <-s.closing.Done():
			if len(traces) == 0 {
				return nil
			}
		}
	}
	return nil // the answer has begun, so the watcher learns of the failure by its breaking off
}

// headcount counts each tenant's watchers.
type headcount struct {
	mu       sync.Mutex
	byTenant map[string]int
}

func (h *headcount) add(tenant string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTenant[tenant] == maxWatchers {
		return false
	}
	h.byTenant[tenant]++
	return true
}

func (h *headcount) remove(tenant string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byTenant[tenant]--
}

// stream is an answer that has a deadline for each write, and none as a whole.
type stream struct {
	enc      *json.Encoder
	control  *http.ResponseController
	closing  context.Context
	lastCall func() time.Time // the one deadline once closing has ended
}

func openStream(closing context.Context, w http.ResponseWriter) (s *stream, release func()) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	s = &stream{
		enc: json.NewEncoder(w), control: http.NewResponseController(w), closing: closing,
		lastCall: sync.OnceValue(func() time.Time { return time.Now().Add(traceGrace) }),
	}
	_ = s.control.SetReadDeadline(time.Time{}) // fails only if the caller has gone

	hurried := make(chan struct{})
	stop := context.AfterFunc(closing, func() {
		defer close(hurried)
		s.setDeadline(s.lastCall())
	})
	return s, func() {
		if !stop() {
			<-hurried
		}
		s.setDeadline(time.Now().Add(traceWriteTimeout)) // for the end of the answer
	}
}

// write sends t, or with nil just the answer's header.
func (s *stream) write(t *route.Trace) error {
	s.setDeadline(time.Now().Add(traceWriteTimeout))
	defer s.setDeadline(time.Time{})
	if t != nil {
		if err := s.enc.Encode(t); err != nil {
			return err
		}
	}
	return s.control.Flush()
}

func (s *stream) setDeadline(t time.Time) {
	_ = s.control.SetWriteDeadline(t)
	// Checked second, so that a shutdown in between still has the last word.
	if s.closing.Err() != nil {
		_ = s.control.SetWriteDeadline(s.lastCall())
	}
}
