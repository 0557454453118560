// Package conformance holds the host and the client to the protocol. Its peer is
// a second implementation that shares no code with them, so that one misreading
// cannot pass on both sides.
package conformance

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/coder/websocket"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	root = "ahp-root://"
	// patience bounds every wait. Only a failing test reaches it.
	patience = 30 * time.Second
)

type object = map[string]any

// carrier moves whole messages.
type carrier interface {
	read() (string, error)
	write(string) error
	close()
}

type socketCarrier struct{ conn *websocket.Conn }

func (c socketCarrier) read() (string, error) {
	kind, text, err := c.conn.Read(context.Background())
	if err == nil && kind != websocket.MessageText {
		return "a binary frame", nil // which fails as JSON
	}
	return string(text), err
}

func (c socketCarrier) write(text string) error {
	return c.conn.Write(context.Background(), websocket.MessageText, []byte(text))
}
func (c socketCarrier) close() { _ = c.conn.CloseNow() }

type lineCarrier struct {
	conn  net.Conn
	lines *bufio.Reader
}

func (c lineCarrier) read() (string, error) {
	line, err := c.lines.ReadString('\n')
	return strings.TrimSuffix(line, "\n"), err
}

func (c lineCarrier) write(text string) error {
	_, err := io.WriteString(c.conn, text+"\n")
	return err
}
func (c lineCarrier) close() { c.conn.Close() }

type message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Result  json.RawMessage `json:"result"`
	Error   *struct {
		Code    int             `json:"code"`
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
	} `json:"error"`
	Params struct {
		Channel          string          `json:"channel"`
		Data             string          `json:"data"`
		Final            bool            `json:"final"`
		ConsumedBytes    int             `json:"consumedBytes"`
		Snapshot         json.RawMessage `json:"snapshot"`
		ProtocolVersions []string        `json:"protocolVersions"`
		ClientID         string          `json:"clientId"`
		Host             string          `json:"host"`
		Port             int             `json:"port"`
		FlowControl      struct {
			Receive limits `json:"receive"`
		} `json:"flowControl"`
	} `json:"params"`
}

// code returns the code of an error, and 0 for a result.
func (m *message) code() int {
	if m.Error == nil {
		return 0
	}
	return m.Error.Code
}

type limits struct {
	Window int `json:"windowBytes"`
	Frame  int `json:"maximumFrameBytes"`
}

func (l limits) object() object { return object{"windowBytes": l.Window, "maximumFrameBytes": l.Frame} }

func size(text string) int { return 2 * len(utf16.Encode([]rune(text))) }

// peer is either end of an AHP connection. It fails the test when the other end
// breaks a rule.
type peer struct {
	t       *testing.T
	carrier carrier

	mu          sync.Mutex
	changed     chan struct{} // closed and replaced at each event
	random      *rand.Rand
	lastID      int
	responses   map[string]*message // by the id's text
	requests    []*message
	subscribing map[string]*stream // by the id's text
	streams     map[string]*stream
	closed      bool
}

func newPeer(t *testing.T, c carrier) *peer {
	p := &peer{
		t: t, carrier: c, changed: make(chan struct{}), random: rand.New(rand.NewPCG(1, 2)),
		responses: map[string]*message{}, subscribing: map[string]*stream{}, streams: map[string]*stream{},
	}
	var reader sync.WaitGroup
	reader.Go(p.readAll)
	t.Cleanup(func() { c.close(); reader.Wait() })
	return p
}

func (p *peer) readAll() {
	for {
		text, err := p.carrier.read()
		if err != nil {
			p.update(func() { p.closed = true })
			return
		}
		p.update(func() {
			if err := p.handleLocked(text); err != nil {
				p.t.Errorf("%v: %.300s", err, text)
				p.closed = true // nothing is worth waiting for now
			}
		})
	}
}

func (p *peer) handleLocked(text string) error {
	m := new(message)
	if err := json.Unmarshal([]byte(text), m); err != nil {
		return err
	}
	switch id := string(m.ID); {
	case m.JSONRPC != "2.0":
		return fmt.Errorf("jsonrpc is %q", m.JSONRPC)
	case m.Method == "":
		if id == "" || (m.Result == nil) == (m.Error == nil) || p.responses[id] != nil {
			return fmt.Errorf("a malformed or unexpected response to %q", id)
		}
		p.responses[id] = m
		if s := p.subscribing[id]; s != nil && m.Error == nil {
			return s.subscribedLocked(m.Result)
		}
	case id != "":
		p.requests = append(p.requests, m)
	case p.streams[m.Params.Channel] == nil:
		return fmt.Errorf("a notification for the unknown channel %q", m.Params.Channel)
	default:
		return p.streams[m.Params.Channel].handleLocked(m, size(text))
	}
	return nil
}

func (p *peer) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(p.changed)
	p.changed = make(chan struct{})
}

// wait reports whether done, which runs under the lock, came true in time.
func (p *peer) wait(done func() bool) bool {
	timeout := time.After(patience)
	for {
		p.mu.Lock()
		ok, closed, changed := done(), p.closed, p.changed
		p.mu.Unlock()
		if ok || closed {
			return ok
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		}
	}
}

func (p *peer) await(what string, done func() bool) {
	p.t.Helper()
	if !p.wait(done) {
		p.t.Fatalf("gave up waiting for %s", what)
	}
}

func (p *peer) awaitClose() {
	p.t.Helper()
	p.await("the connection to close", func() bool { return p.closed })
}

// write leaves a failure to show as a missing answer.
func (p *peer) write(text string) { _ = p.carrier.write(text) }

func (p *peer) notification(method string, params object) string {
	return p.spell(object{"jsonrpc": "2.0", "method": method, "params": params})
}

// start sends a request and returns the text of its id, which is a number and a
// string in turn.
func (p *peer) start(method string, params object) string {
	var id any
	var text []byte
	p.update(func() {
		p.lastID++
		if id = p.lastID; p.lastID%2 == 0 {
			id = fmt.Sprint("r", p.lastID)
		}
		text, _ = json.Marshal(id)
		if uri, _ := params["channel"].(string); method == "subscribe" {
			p.subscribing[string(text)] = p.streams[uri]
		}
	})
	p.write(p.spell(object{"jsonrpc": "2.0", "id": json.RawMessage(text), "method": method, "params": params}))
	return string(text)
}

func (p *peer) response(id string) (m *message) {
	p.t.Helper()
	p.await("the response to "+id, func() bool {
		m = p.responses[id]
		delete(p.responses, id)
		return m != nil
	})
	return m
}

func (p *peer) call(method string, params object) *message {
	p.t.Helper()
	return p.response(p.start(method, params))
}

// ping returns once the other end has handled all that was sent before.
func (p *peer) ping() {
	p.t.Helper()
	wantJSON(p.t, p.call("ping", object{"channel": root}).Result, "null")
}

func (p *peer) spell(value any) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return spell(p.random, value)
}
