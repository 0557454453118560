package route

import (
	"fmt"
	"time"

	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// RemoteEvent is an Event on its way to the process that has its Session. It is a stored format.
type RemoteEvent struct {
	Body    []byte `json:"body,omitempty"`
	Facts   []byte `json:"facts,omitempty"`
	Billing bool   `json:"billing,omitempty"`
}

// Remote returns what another process needs to run e.
func (e Event) Remote() (*RemoteEvent, error) {
	facts, err := e.factsValue()
	return &RemoteEvent{e.Body, storedJSON(facts), e.Billing}, err
}

// Event undoes Event.Remote. The caller sets Source and Timeout.
func (r *RemoteEvent) Event() (Event, error) {
	facts, err := parseStored(r.Facts)
	return Event{Body: r.Body, Billing: r.Billing, remoteFacts: facts}, err
}

func (e Event) factsValue() (value.Value, error) {
	if e.Facts == nil {
		return e.remoteFacts, nil
	}
	facts, err := value.FromGo(e.Facts)
	if err != nil {
		return value.Value{}, fmt.Errorf("the event's facts are not JSON: %w", err)
	}
	return facts, nil
}

// RemoteResult is the result of a RemoteEvent, on its way back. It is a stored format.
type RemoteResult struct {
	Payload  []byte        `json:"payload,omitempty"`
	Status   string        `json:"status,omitempty"`
	Fuel     int64         `json:"fuel,omitempty"`
	Duration time.Duration `json:"duration,omitempty"`
}

// NewRemoteResult returns what another process needs of res.
func NewRemoteResult(res processor.Result) RemoteResult {
	return RemoteResult{storedJSON(value.Value(res.Payload)), res.Status, res.Fuel, res.Duration}
}

// Result undoes NewRemoteResult.
func (r RemoteResult) Result() (processor.Result, error) {
	payload, err := parseStored(r.Payload)
	return processor.Result{Payload: processor.Payload(payload), Status: r.Status, Fuel: r.Fuel, Duration: r.Duration}, err
}

func parseStored(text []byte) (value.Value, error) {
	if len(text) == 0 {
		return value.Value{}, nil
	}
	return value.Heap.ParseStored(string(text))
}
