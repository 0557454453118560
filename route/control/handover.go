package control

import "github.com/txco/txco/route/internal/topics"

// This file keeps the messages that other nodes of a fleet send while a node's connections change
// hands. The order is Detach, Expect, Missed, Resume. On a single node, these do nothing.

// MissedMessages is what other nodes have sent meanwhile. It is a stored format.
type MissedMessages []topics.Batch

// Detach has the old Node keep other nodes' messages from now on, even once it is closed. It returns
// the tenants that those may be for. The caller must call Missed.
func (t Topics) Detach() (tenants []string) {
	if t.fleet == nil {
		return nil
	}
	return t.fleet.Detach()
}

// Expect has the new Node keep the messages for some tenants too. The caller must Resume.
func (t Topics) Expect(tenants []string) {
	if t.fleet != nil {
		t.fleet.Expect(tenants)
	}
}

// Missed returns what the old Node has kept.
func (t Topics) Missed() MissedMessages {
	if t.fleet == nil {
		return nil
	}
	return t.fleet.Missed()
}

// Resume has the new Node deliver what either has kept, once it has the connections.
func (t Topics) Resume(missed MissedMessages) {
	if t.fleet != nil {
		t.fleet.Resume(missed)
	}
}
