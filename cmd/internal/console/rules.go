package console

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/txtest"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/lang"
)

// locateRule answers where a rule that an error names lies in its stack's current version.
func (c *Console) locateRule(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	source, err := c.client.DefaultTo(query.Get("tenant")).Pull(r.Context(), query.Get("stack"), 0)
	if err != nil {
		refuse(w, http.StatusNotFound, err.Error())
		return
	}
	place, found := lang.Locate(source, query.Get("rule"), daemon.Handlers())
	if !found {
		refuse(w, http.StatusNotFound, fmt.Sprintf("the current version of %s has no rule %s", source.Name, query.Get("rule")))
		return
	}
	answer(w, http.StatusOK, place)
}

// maxCaptureBytes is twice what the page keeps.
const maxCaptureBytes = 32 << 20

// transcribe turns a JSON array of traces into a file for `txco test`.
func transcribe(w http.ResponseWriter, r *http.Request) {
	var traces []route.Trace
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCaptureBytes)).Decode(&traces); err != nil {
		refuse(w, http.StatusBadRequest, "cannot read the traces: "+err.Error())
		return
	}
	text, err := txtest.FromTraces(traces)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(text) // fails only if the page has gone
}
