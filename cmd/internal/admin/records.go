package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/control"
)

// A tenant's streams of records.
var (
	listStreams  = define("GET", "/v1/streams", tenantsToo, (*server).streams)
	deleteStream = define("POST", "/v1/streams/delete", tenantsToo, (*server).deleteStream)
	// readStream answers with one Record on each line.
	readStream = operation[none, control.Record]{"GET", "/v1/streams/read", tenantsToo}
)

const (
	// So many may read one tenant's streams at once, and so many of those with its tokens.
	maxReaders      = 16
	maxTokenReaders = 8

	// epochHeader says what an answer's positions count in.
	epochHeader = "Txco-Epoch"
	// statusTrailer goes with errorTrailer. It is the status that the error would have had at the start.
	statusTrailer = "Txco-Status"
)

var errShuttingDown = refuse(http.StatusServiceUnavailable, "the daemon has stopped, or is restarting")

// Streams lists the tenant's streams.
func (c *Client) Streams(ctx context.Context) ([]control.Stream, error) {
	return call(ctx, c, listStreams, scope{}, none{})
}

// DeleteStream deletes a stream and its records.
func (c *Client) DeleteStream(ctx context.Context, name string) error {
	_, err := call(ctx, c, deleteStream, scope{stream: name}, none{})
	return err
}

// CutOffError ends a read that can be taken up again.
type CutOffError struct {
	error
	// Rest asks for the records that were not shown.
	Rest control.ReadOptions
}

// ReadStream calls show for each record of a stream. With Follow it returns only with an error.
func (c *Client) ReadStream(ctx context.Context, name string, o control.ReadOptions, show func(control.Record) error) error {
	if o.Follow {
		c = c.patient() // the answer begins once the stream exists
	}
	resp, err := send(ctx, c, readStream, scope{stream: name, read: o}, none{})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	o.Epoch = resp.Header.Get(epochHeader)

	body := &io.LimitedReader{R: resp.Body}
	for dec := json.NewDecoder(body); ; {
		body.N = maxRequestBytes
		var record control.Record
		if err := dec.Decode(&record); errors.Is(err, io.EOF) {
			return endOfRead(resp.Trailer, o)
		} else if err != nil {
			return CutOffError{fmt.Errorf("the read broke off: %w\neither the daemon has gone, or this output went unread for %v", err, streamWriteTimeout), o}
		}
		if err := show(record); err != nil {
			return err
		}
		o.After = record.Position
	}
}

// endOfRead returns why an answer has ended, or nil if it is whole.
func endOfRead(trailer http.Header, rest control.ReadOptions) error {
	switch why := trailer.Get(errorTrailer); {
	case trailer.Get(statusTrailer) == strconv.Itoa(http.StatusConflict): // the positions no longer count
		return errors.New(why)
	case why != "":
		return CutOffError{errors.New("the read was cut off: " + why), rest}
	case rest.Follow:
		return CutOffError{errors.New("the read was cut off, by the daemon or a proxy"), rest}
	}
	return nil
}

func (sc scope) streamName() control.StreamName {
	return control.StreamName{Tenant: sc.tenant, Name: sc.stream}
}

func (s *server) streams(ctx context.Context, sc scope, _ none) ([]control.Stream, error) {
	return s.Control.Streams.List(ctx, sc.filter())
}

func (s *server) deleteStream(ctx context.Context, sc scope, _ none) (none, error) {
	err := s.Control.Streams.Delete(ctx, sc.streamName())
	return none{}, s.logged(err, "stream deleted", sc, zap.String("stream", sc.stream))
}

func (s *server) readStream(w http.ResponseWriter, r *http.Request, sc scope) error {
	if err := s.Control.Tenants.Require(r.Context(), sc.tenant); err != nil { // or any name would get a headcount
		return err
	}
	if err := s.readers.add(sc.tenant); err != nil {
		return err
	}
	defer s.readers.remove(sc.tenant)
	out, release := s.openStream(w, r)
	defer release()
	ctx, betweenChecks, stop := s.whileWelcome(r)
	defer stop()

	err := s.Control.Streams.Read(ctx, sc.streamName(), sc.read, func(page control.RecordPage) error {
		if page.Epoch == "" {
			return nil // the header waits for the stream, so that it always has the epoch
		}
		select {
		case <-betweenChecks:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !out.begun {
			w.Header().Set("Content-Type", "application/x-ndjson")
			w.Header().Set(epochHeader, page.Epoch)
			w.Header().Set("Trailer", errorTrailer+", "+statusTrailer)
		}
		return writeRecords(out, page.Records)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil || !out.begun {
		return err
	}
	if !sc.caller.stillAccepted() {
		err = errTokenReplaced
	}
	status, body := s.failureOf(r, sc.caller, err)
	w.Header().Set(errorTrailer, body.Error)
	w.Header().Set(statusTrailer, strconv.Itoa(status))
	return nil
}

// writeRecords writes a line for each record, all in one write.
func writeRecords(w io.Writer, records []control.Record) error {
	var lines bytes.Buffer
	enc := json.NewEncoder(&lines)
	enc.SetEscapeHTML(false)
	for _, record := range records {
		if err := enc.Encode(record); err != nil {
			return err
		}
	}
	if _, err := w.Write(lines.Bytes()); err != nil {
		return refuse(http.StatusRequestTimeout, "the answer was not taken")
	}
	return nil
}

// whileWelcome returns a request's context, which also ends at shutdown, and once the request's
// token is no longer accepted. Its cause says which. A receive from betweenChecks waits while the
// token is being checked, so that a slow store does not prolong a revoked token's use.
func (s *server) whileWelcome(r *http.Request) (_ context.Context, betweenChecks <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancelCause(r.Context())
	idle := make(chan struct{})
	var checker sync.WaitGroup
	checker.Go(func() {
		recheck := time.NewTicker(recheckInterval)
		defer recheck.Stop()
		for ctx.Err() == nil {
			select {
			case idle <- struct{}{}:
			case <-recheck.C:
				if _, err := s.identify(r.WithContext(ctx)); err != nil {
					cancel(err)
				}
			case <-s.closing.Done():
				cancel(errShuttingDown)
			case <-ctx.Done():
			}
		}
	})
	return ctx, idle, func() {
		cancel(nil)
		checker.Wait()
	}
}
