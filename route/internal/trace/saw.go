package trace

import (
	"encoding/json"
	"net/netip"
	"sync"
	"time"

	"github.com/txco/txco/route/internal/value"
)

// maxSawBytes bounds the values and bodies in one Saw.
const maxSawBytes = 1 << 20

// Saw is what a run met besides its client's message, and what it did besides replying. With it,
// the run can be played again.
type Saw struct {
	// Clock is the first time that a rule read, if ReadClock is set, and otherwise when the run began.
	Clock     time.Time `json:"clock,omitzero"`
	ReadClock bool      `json:"read_clock,omitempty"`
	Facts     Facts     `json:"facts,omitzero"`
	// Before is what earlier runs have left on the connection, as one run would write it to @tcp.res.
	// Like each value here, it is JSON in a string, so that no reader rounds its numbers.
	Before string `json:"before,omitempty"`
	// Running are the timers in Before, each with the time that it has left.
	Running map[string]time.Duration `json:"running,omitempty"`
	// Idle is the idle timeout in Before.
	Idle time.Duration `json:"idle,omitempty"`

	// Quiet is the pause that ended the client's message. AtEOF says that the end of the stream did.
	Quiet time.Duration `json:"quiet,omitempty"`
	AtEOF bool          `json:"at_eof,omitempty"`
	// Message is that of a message event. MessageIsJSON says that rules saw it as a value.
	Message       []byte `json:"message,omitempty"`
	MessageIsJSON bool   `json:"message_is_json,omitempty"`

	KV      []Entry    `json:"kv,omitempty"`
	HTTP    []Exchange `json:"http,omitempty"`
	Records []Record   `json:"records,omitempty"`
	Posts   []Post     `json:"posts,omitempty"`
	// Timers are those that the run set. Zero cancels one.
	Timers map[string]time.Duration `json:"timers,omitempty"`
	// Answer is what the run gave to a call that was waiting.
	Answer string `json:"answer,omitempty"`
	// Closes says that the run hung up.
	Closes bool `json:"closes,omitempty"`

	// Ended is why the connection closed. Only a note has it, with nothing else but Idle.
	Ended string `json:"ended,omitempty"`
	// Hidden says that values are left out, because the rules redact something or use a key.
	Hidden bool `json:"hidden,omitempty"`
	// Truncated says that the run met more than a Saw holds.
	Truncated bool `json:"truncated,omitempty"`
}

// Facts are those of a connection that a Trace lacks.
type Facts struct {
	Local       netip.AddrPort `json:"local"`
	TLS         string         `json:"tls,omitempty"` // the version
	SNI         string         `json:"sni,omitempty"`
	ALPN        string         `json:"alpn,omitempty"`
	Verified    bool           `json:"verified,omitempty"`
	Certificate bool           `json:"certificate,omitempty"` // whether the client showed one
}

// Entry is a key of kv, as a run read it or left it.
type Entry struct {
	Namespace string `json:"namespace"`
	Key       []byte `json:"key"`
	Value     string `json:"value,omitempty"`   // JSON, or empty if the key is absent
	Expires   int64  `json:"expires,omitempty"` // in Unix milliseconds
	Written   bool   `json:"written,omitempty"`
}

// Exchange is an HTTP op's request, less its secrets, and the last response.
type Exchange struct {
	Method  string   `json:"method"`
	URL     string   `json:"url,omitempty"`
	Request []byte   `json:"request,omitempty"` // absent if a secret went into it
	Secrets []string `json:"secrets,omitempty"` // their names
	Status  int      `json:"status,omitempty"`
	Body    []byte   `json:"body,omitempty"`
	// Failure is "timeout" or "failed" if there was no whole response.
	Failure string `json:"failure,omitempty"`
}

// Record is one that a run appended to a stream.
type Record struct {
	Stream string `json:"stream"`
	Value  string `json:"value,omitempty"` // JSON
}

// Post is a message that a run sent, or a close that it asked for.
type Post struct {
	To        []byte `json:"to,omitempty"` // a topic, or a connection's id
	Receivers int    `json:"receivers"`
	// Own says that the sender was among those meant. Only then are Data and Close given.
	Own   bool   `json:"own,omitempty"`
	Data  []byte `json:"data,omitempty"`
	Close bool   `json:"close,omitempty"`
}

// Recorder fills in a Saw. It is safe for concurrent use, since a scope's ops overlap.
type Recorder struct {
	mu    sync.Mutex
	saw   Saw
	bytes int
}

// Add makes an edit that adds about so many bytes, if there is room for those.
func (r *Recorder) Add(bytes int, edit func(*Saw)) {
	const itemBytes = 100
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes+bytes+itemBytes > maxSawBytes {
		r.saw.Truncated = true
		return
	}
	r.bytes += bytes + itemBytes
	edit(&r.saw)
}

// NoteClock records a time that a rule has read.
func (r *Recorder) NoteClock(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.saw.ReadClock {
		r.saw.Clock, r.saw.ReadClock = now.UTC(), true
	}
}

// End returns what may be shown beside a Run that has been concealed. An earlier run may have put
// what it hid in the state, in kv or on a server, where no mask would know it. So where anything
// is hidden, no value is shown.
func (r *Recorder) End(run *Run) *Saw {
	r.mu.Lock()
	defer r.mu.Unlock()
	saw := r.saw
	saw.Hidden = saw.Hidden || run.Hidden || run.hints.Keyed || len(run.hints.All()) > 0
	if !saw.Hidden {
		return &saw
	}
	saw.Before, saw.Message, saw.KV, saw.Posts = settingsAlone(saw.Before), nil, nil, nil
	saw.Running, saw.Timers, saw.Answer = nil, nil, ""
	for i, e := range saw.HTTP {
		saw.HTTP[i] = Exchange{Method: e.Method, Secrets: e.Secrets, Status: e.Status, Failure: e.Failure}
	}
	mask := value.Heap.Mask(run.texts)
	for i, record := range saw.Records {
		saw.Records[i] = Record{Stream: mask.Text(record.Stream)}
	}
	return &saw
}

// settingsAlone returns a Saw's Before without the parts that may hold a client's data.
func settingsAlone(before string) string {
	var settings struct {
		Frame  json.RawMessage `json:"frame,omitempty"`
		Raw    bool            `json:"raw,omitempty"`
		Idle   string          `json:"idle,omitempty"`
		Events []string        `json:"events,omitempty"`
	}
	if json.Unmarshal([]byte(before), &settings) != nil {
		return "{}"
	}
	text, _ := json.Marshal(settings) // it came from JSON
	return string(text)
}
