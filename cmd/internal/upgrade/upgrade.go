// Package upgrade has a daemon start its own successor, which then takes over as any other would.
//
//	txco upgrade ──request──► daemon ──starts──► go-between ──starts, and exits──► successor
//	             ◄──answer───        ◄─────────────── reports, on a pipe ─────────
//
// The go-between leaves the successor an orphan. systemd then adopts it, and so learns at once of its
// end, even while the old daemon lingers. The three programs may be of different versions, so what
// passes between them is a stored format: a field may be added, but none changed.
package upgrade

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/handover"
)

// Path is where the admin socket takes a Request.
const Path = "/v1/upgrade"

// Request asks a daemon to start its successor.
type Request struct {
	// Binary is an absolute path.
	Binary string `json:"binary"`
	// Environment, if not nil, replaces the daemon's variables. If those and the binary are what the
	// daemon has already, it only reads its files again.
	Environment []string `json:"environment,omitzero"`
}

// Result is what came of a Request. The two processes are the same if the daemon only read its files again.
type Result struct {
	From handover.Process `json:"from,omitzero"`
	To   handover.Process `json:"to,omitzero"`
}

// answer has a Result, or an Error.
type answer struct {
	Result
	Error string `json:"error,omitempty"`
}

// Ask makes a request of the daemon on a data directory, and waits until its successor serves.
func Ask(ctx context.Context, dataDir string, r Request) (Result, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return Result{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://txco"+Path, bytes.NewReader(body))
	if err != nil {
		return Result{}, err
	}
	conn, err := datadir.Dial(ctx, dataDir)
	if err != nil {
		return Result{}, err
	}
	defer conn.Close()
	if err := req.Write(conn); err != nil {
		return Result{}, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), req) // each of the daemon's waits has a timeout
	if err != nil {
		return Result{}, fmt.Errorf("the daemon did not answer: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return Result{}, handover.ErrTooOld
	}
	var a answer
	if err := json.NewDecoder(resp.Body).Decode(&a); err != nil {
		return Result{}, fmt.Errorf("cannot read the daemon's answer: %w", err)
	}
	if a.Error != "" {
		return Result{}, errors.New(a.Error)
	}
	return a.Result, nil
}
