package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/txco/txco/route"
)

// watchTraces answers with one Trace on each line, for as long as the caller stays.
var watchTraces = operation[none, route.Trace]{"GET", "/v1/traces", tenantsToo}

const (
	maxWatchers = 16 // of one tenant
	// recheckInterval is how long a trace or a read may outlive a tenant's token.
	recheckInterval = time.Second

	traceRevoked = "the trace has ended: its token is no longer accepted"
)

// TraceOptions chooses the runs to watch.
type TraceOptions struct {
	Stack  string // "" for all
	Record bool   // whether each trace has what its run saw
}

// Trace calls attached once runs are being watched, and then show for each run. It returns nil
// if the daemon shuts down.
func (c *Client) Trace(ctx context.Context, options TraceOptions, attached func(), show func(route.Trace) error) error {
	resp, err := send(ctx, c, watchTraces, scope{stack: options.Stack, record: options.Record}, none{})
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
			if why := resp.Trailer.Get(errorTrailer); why != "" {
				return errors.New(why)
			}
			return nil
		} else if err != nil {
			return fmt.Errorf("the trace broke off: %w\neither the daemon has gone, or this output went unread for %v", err, streamWriteTimeout)
		}
		if err := show(t); err != nil {
			return err
		}
	}
}

func (s *server) trace(w http.ResponseWriter, r *http.Request, sc scope) error {
	if _, err := s.Control.Stacks.List(r.Context(), sc.filter()); err != nil { // as for an unknown tenant
		return err
	}
	if err := s.watchers.add(sc.tenant); err != nil {
		return err
	}
	defer s.watchers.remove(sc.tenant)
	options := route.WatchOptions{Tenant: sc.filter(), Stack: sc.stack, Filter: sc.only, Record: sc.record}
	if sc.only.Conn != "" { // the operator need not say whose it is
		options.Tenant = sc.connFilter()
	}
	traces, stop := s.Control.Router.Watch(options)
	defer stop()

	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()

	out, release := s.openStream(w, r)
	defer release()
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Trailer", errorTrailer)
	defer func() {
		if !sc.caller.stillAccepted() {
			w.Header().Set(errorTrailer, traceRevoked)
		}
	}()
	enc := json.NewEncoder(out)
	for _, err := out.Write(nil); err == nil; { // nothing, to send the header
		select {
		case t := <-traces:
			err = enc.Encode(t.Durable(r.Context()))
		case <-recheck.C: // in this loop, so that nothing is shown during a slow check
			if _, err := s.identify(r); err != nil {
				w.Header().Set(errorTrailer, s.whyUnwelcome(r, sc.caller, err))
				return nil
			}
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

// whyUnwelcome tells a watcher why its token has not passed, which may be that the store is down.
func (s *server) whyUnwelcome(r *http.Request, c caller, err error) string {
	status, body := s.failureOf(r, c, err)
	if status == http.StatusUnauthorized {
		return traceRevoked
	}
	return "the trace has ended, because its token cannot be checked: " + body.Error
}
