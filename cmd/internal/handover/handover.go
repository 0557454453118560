// Package handover is the protocol by which a daemon passes its sockets and connections to its
// successor, over the admin socket.
//
//	successor                         daemon
//	  hello         ─────────────►
//	                ◄─────────────    loans of the connections' sockets; offer, with the listening ones
//	  ready         ─────────────►    pauses its connections, and closes the store
//	                ◄─────────────    any further sockets, the snapshots, and the rest of the Estate
//	  opens the store, and says each second that it is working
//	  confirmation  ─────────────►    which commits the handover
//	                ◄─────────────    the snapshots that were not complete, a few at a time, and farewell
//	  sets the connections going
//	  receipt       ─────────────►    closes its own descriptors
//
// Receiving a socket costs more than all else that a connection needs, so most are lent while the
// daemon still serves them. Each message of snapshots gets a receipt. The successor touches no
// connection before it has confirmed, and the daemon kills one that it has given up on. So each
// connection has one owner. The messages are a stored format: a field may be added, but none changed.
//
// cloudflare/tableflip passes descriptors only to a child, and only as it starts. Here the successor
// may be any process, and gets the connections later, once they are paused.
package handover

import (
	"net"
	"time"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route/control"
)

// Path is where the admin socket takes a successor.
const Path = "/v1/handover"

const (
	// talkTimeout bounds each write, and the wait for a message that takes little work to answer.
	talkTimeout = 30 * time.Second
	// startTimeout bounds the successor's opening of the store, which may be a migration.
	startTimeout = 5 * time.Minute
	// workingEvery is the time between the successor's heartbeats while it opens the store.
	workingEvery = time.Second
	// frozenAfter is how long the daemon waits for a heartbeat before it kills the successor.
	frozenAfter = 10 * time.Second
)

// OnStep is called after each message, as with "sent offer". It is nil except in tests.
var OnStep func(step string)

// Sockets are listening sockets, by a key that both daemons derive from their flags.
type Sockets map[string]net.Listener

// Close closes the sockets that are still in the map.
func (s Sockets) Close() {
	for key, socket := range s {
		_ = socket.Close() // another process may have it still
		delete(s, key)
	}
}

// Estate is the running state that a daemon leaves to its successor: everything but the store and
// the listening sockets.
type Estate struct {
	Conns []listener.Moving `json:"-"`
	// Draining is true after txco drain.
	Draining bool `json:"draining,omitempty"`
	// Agents are those that the daemon has asked to link to the successor.
	Agents []upstream.Expected `json:"agents,omitempty"`
	// Tenants are those whose topics other nodes of a fleet may send to, and Missed is what they have sent.
	Tenants []string               `json:"tenants,omitempty"`
	Missed  control.MissedMessages `json:"-"`
}

// Close closes this process's descriptors of the connections. One that another process also has stays open.
func (e *Estate) Close() {
	for _, m := range e.Conns {
		m.Complete()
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
	// KeyDigest lets the two compare their secrets keys without sending one.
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
	Lent    int      `json:"lent,omitempty"`    // of a loan: about how many sockets there will be in all

	Conns  []sentConn             `json:"conns,omitempty"`
	Missed control.MissedMessages `json:"missed,omitempty"` // with a farewell

	Estate       *Estate   `json:"estate,omitempty"`
	Predecessors []Process `json:"predecessors,omitempty"` // with an estate
}

// The steps.
const (
	hello        = "hello"
	offer        = "offer"
	ready        = "ready"
	loan         = "loan"
	connections  = "connections"
	receipt      = "receipt"
	estate       = "estate"
	working      = "working"
	confirmation = "confirmation"
	farewell     = "farewell"
)

// sentConn is one connection. The snapshots of a message follow its JSON, so that neither process
// has to scan them twice.
type sentConn struct {
	Bytes uint32 `json:"bytes"` // of its snapshot
	// Sockets are indexes among all that have been sent in loans.
	Sockets  []int `json:"sockets"`
	snapshot []byte
}
