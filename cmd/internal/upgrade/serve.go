package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/systemd"
)

const (
	// maxRequestBytes leaves room for the largest environment that a process can have.
	maxRequestBytes = 8 << 20
	answerTimeout   = 5 * time.Second
)

// Handler answers a Request. If the binary and the variables are unchanged, it only calls reread.
// Otherwise it starts a successor, unless allowed returns an error.
func (s *Starter) Handler(allowed func() error, reread func()) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		s.requests.Add(1)
		defer s.requests.Done()
		var r Request
		malformed := json.NewDecoder(http.MaxBytesReader(w, req.Body, maxRequestBytes)).Decode(&r)
		// The answer comes after the server has stopped for the handover, so the connection is taken from it.
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		if malformed != nil {
			reply(conn, http.StatusBadRequest, answer{Error: fmt.Sprint("cannot read the request: ", malformed)})
			return
		}
		result, err := s.fulfill(r, allowed, reread)
		if err != nil {
			s.logger.Error("cannot upgrade", zap.String("binary", r.Binary), zap.Error(err))
			systemd.UpgradeFailed(s.ctx, s.logger, err)
			reply(conn, http.StatusConflict, answer{Error: err.Error()})
			return
		}
		reply(conn, http.StatusOK, answer{Result: result})
	}
}

func (s *Starter) fulfill(r Request, allowed func() error, reread func()) (Result, error) {
	if s.unchanged(r) {
		reread()
		return Result{From: s.self, To: s.self}, nil
	}
	if err := allowed(); err != nil {
		return Result{}, err
	}
	to, err := s.upgrade(r)
	return Result{From: s.self, To: to}, err
}

func reply(conn net.Conn, status int, a answer) {
	body, _ := json.Marshal(a) // it holds only strings and numbers
	resp := http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
	_ = conn.SetWriteDeadline(time.Now().Add(answerTimeout))
	_ = resp.Write(conn) // the upgrade stands even if the caller has gone
}
