// Package handover is the talk between a daemon and its successor, over the admin socket.
//
//	successor                         daemon
//	  hello         ─────────────►
//	                ◄─────────────    offer, with the listening sockets
//	  ready         ─────────────►    rests its connections, and closes the store
//	                ◄─────────────    the connections, and then the rest of the estate
//	  opens the store, and says each second that it is working
//	  confirmation  ─────────────►    which commits the handover
//	                ◄─────────────    farewell
//	  serves
//
// The successor touches no connection before it has confirmed, and the daemon kills one that it has
// given up on. So each connection has one owner. The messages are a stored format: a field may be
// added, but none changed.
//
// cloudflare/tableflip would not do: it passes descriptors only to a child, as that starts, and so
// neither to a daemon's stranger nor once connections have come to rest.
package handover

import (
	"encoding/json"
	"net"
	"time"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/upstream"
)

// Path is where the admin socket takes a successor.
const Path = "/v1/handover"

const (
	// talkTimeout bounds a step that has no work behind it.
	talkTimeout = 30 * time.Second
	// startTimeout bounds the successor's opening of the store, which may be a migration.
	startTimeout = 5 * time.Minute
	// Meanwhile it speaks so often, and is taken for frozen after so long.
	workingEvery = time.Second
	frozenAfter  = 10 * time.Second
)

// OnStep is called after each message, as with "sent offer". It is nil except in tests.
var OnStep func(step string)

// Sockets are listening sockets, by a key that both daemons derive from their flags.
type Sockets map[string]net.Listener

// Close closes those that are left.
func (s Sockets) Close() {
	for key, socket := range s {
		_ = socket.Close() // another process may have it still
		delete(s, key)
	}
}

// Estate is what a daemon has besides its store and its listening sockets.
type Estate struct {
	Conns []listener.Moving `json:"-"`
	// Draining says that the operator has asked for that.
	Draining bool `json:"draining,omitempty"`
	// Agents have been asked for new links.
	Agents []upstream.Expected `json:"agents,omitempty"`
}

// Close lets go of the connections, which ends none that another process has.
func (e *Estate) Close() {
	for _, m := range e.Conns {
		for _, socket := range m.Sockets {
			_ = socket.Close()
		}
	}
	e.Conns = nil
}

// Process is a daemon, as it introduces itself.
type Process struct {
	PID     int    `json:"pid"`
	Version string `json:"version"`
}

// Store is what a successor must have in common with the daemon.
type Store struct {
	Fleet bool `json:"fleet,omitempty"`
	// KeyDigest stands for the secrets key.
	KeyDigest []byte `json:"key_digest"`
}

// message is one step. Descriptors come with it, in the order of what they are for.
type message struct {
	Step string `json:"step"`
	// Error ends the handover.
	Error string `json:"error,omitempty"`

	From    Process  `json:"from,omitzero"`     // of a hello or an offer
	Store   Store    `json:"store,omitzero"`    // of an offer
	Sockets []string `json:"sockets,omitempty"` // of an offer
	Open    int      `json:"open,omitempty"`    // about how many connections an offer has

	Conns []sentConn `json:"conns,omitempty"`

	Estate       *Estate   `json:"estate,omitempty"`
	Predecessors []Process `json:"predecessors,omitempty"` // with an estate
}

// The steps.
const (
	hello        = "hello"
	offer        = "offer"
	ready        = "ready"
	connections  = "connections"
	estate       = "estate"
	working      = "working"
	confirmation = "confirmation"
	farewell     = "farewell"
)

type sentConn struct {
	Snapshot json.RawMessage `json:"snapshot"`
	Sockets  int             `json:"sockets"`
}
