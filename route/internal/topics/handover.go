package topics

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// maxHeldBytes bounds what a node keeps of other nodes' messages while it is handed over.
	maxHeldBytes = 64 << 20
	// handoverTimeout is how long either side of a handover waits for PostgreSQL, since clients wait too.
	handoverTimeout = time.Second
)

// Batch is messages of one tenant, as another node has sent them. It is a stored format.
type Batch struct {
	Sender string `json:"sender"`
	Serial uint64 `json:"serial"` // of its last piece
	Data   []byte `json:"data"`
}

// holding keeps other nodes' messages while the connections that they are for change hands.
//
// The old Fleet holds from before it saves any Mailbox until after the new one has begun to. So each
// message is in a Mailbox, or in what either Fleet has held.
type holding struct {
	holdingMu sync.Mutex
	holds     bool
	held      []Batch
	heldBytes int
	inherited map[string]uint64 // the latest serial of each sender that the old Fleet has passed on
}

// take delivers a batch, or holds it.
func (f *Fleet) take(batch Batch) {
	f.holdingMu.Lock()
	defer f.holdingMu.Unlock()
	switch {
	case !f.holds:
		if !f.isInheritedLocked(batch) {
			f.unpack(batch.Data, nil)
		}
	case f.heldBytes+len(batch.Data) > maxHeldBytes:
		f.refusals.Do(func() {
			f.Logger.Warn("messages from other nodes are being missed, because too many have come during an upgrade")
		})
	default:
		f.held = append(f.held, batch)
		f.heldBytes += len(batch.Data)
	}
}

func (f *Fleet) isInheritedLocked(batch Batch) bool { return batch.Serial <= f.inherited[batch.Sender] }

func (f *Fleet) setHolding() {
	f.holdingMu.Lock()
	defer f.holdingMu.Unlock()
	f.holds = true
}

// Detach begins the old Fleet's side of a handover. It delivers what has come, holds all that follows,
// and returns the tenants that it listens for. It goes on listening, even after Close, until Missed.
func (f *Fleet) Detach() (tenants []string) {
	f.detached.Store(true)
	f.setHolding()
	f.deliverers.Wait()
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	return slices.Collect(maps.Keys(f.wanted))
}

// Missed ends a Fleet that has been detached, and returns what other nodes have sent since. The new
// Fleet must Expect first.
func (f *Fleet) Missed() []Batch {
	f.interestsMu.Lock()
	f.leaving = true
	f.interrupt()
	f.interestsMu.Unlock()
	defer time.AfterFunc(handoverTimeout, f.stopListening).Stop()
	f.listener.Wait()
	f.stopListening()
	return f.held
}

// Expect begins the new Fleet's side of a handover. It listens for the tenants, and holds all that
// comes until Resume.
func (f *Fleet) Expect(tenants []string) {
	f.setHolding()
	ctx, cancel := context.WithTimeout(f.listening, handoverTimeout)
	defer cancel()
	waits := []<-chan struct{}{f.begun}
	for _, tenant := range tenants {
		if heard := f.subscribe(f.Space(tenant)); heard != nil {
			waits = append(waits, heard)
		}
	}
	for _, heard := range waits {
		select {
		case <-heard:
		case <-ctx.Done():
		}
	}
}

// Resume follows the restoring of every Mailbox. It delivers what the old Fleet has missed and what
// this one has held, each message once.
func (f *Fleet) Resume(missed []Batch) {
	f.holdingMu.Lock()
	defer f.holdingMu.Unlock()
	f.inherited = map[string]uint64{}
	for _, batch := range missed {
		f.inherited[batch.Sender] = batch.Serial
	}
	batches := slices.Concat(missed, slices.DeleteFunc(f.held, f.isInheritedLocked))
	withdrawn := withdrawnCalls(batches)
	for _, batch := range batches {
		f.unpack(batch.Data, withdrawn)
	}
	f.holds, f.held, f.heldBytes = false, nil, 0
}

// withdrawnCalls returns the ids of the calls whose callers have given up. Those may have been told
// that nobody got the message, and so nobody must.
func withdrawnCalls(batches []Batch) map[string]bool {
	ids := map[string]bool{}
	for _, batch := range batches {
		_, letters, _ := decode(batch.Data) // unpack reports a failure
		for _, l := range letters {
			if l.kind == noteWithdrawn {
				ids[l.call] = true
			}
		}
	}
	return ids
}
