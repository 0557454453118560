package topics

import (
	"context"
	"sync"
)

// inboxes hold what has come from other nodes until it is delivered. Each Space that has any
// has a goroutine, so that waiting for one tenant's members holds up no other's messages.
type inboxes struct {
	deliverers sync.WaitGroup

	inboxMu sync.Mutex
	arrived map[*Space]*queue // has a key while that goroutine runs
}

func (f *Fleet) arrive(s *Space, p *parcel) {
	f.inboxMu.Lock()
	defer f.inboxMu.Unlock()
	q, delivering := f.arrived[s]
	f.arrived[s] = q.push(p)
	if !delivering {
		f.deliverers.Go(func() { f.deliverArrived(f.listening, s) })
	}
}

// deliverArrived yields to receivers as a sender does. The real one cannot be slowed, so once a
// queue's worth has gathered, those who are behind are waited for no longer.
func (f *Fleet) deliverArrived(ctx context.Context, s *Space) {
	const maxUnwoken = 256 // messages
	var wakes Wakes
	defer wakes.Flush()
	for count := 1; ; count++ {
		p, left := f.nextArrived(s)
		if p == nil {
			return
		}
		var receipt Receipt
		if p.kind != 0 {
			s.read(p)
		} else {
			receipt = s.deliver(p, left <= max(s.MaxQueueBytes, laneBytes), &wakes)
		}
		p.release()
		if count%maxUnwoken == 0 || receipt.Ahead() {
			wakes.Flush()
		}
		receipt.Yield(ctx)
	}
}

func (f *Fleet) nextArrived(s *Space) (p *parcel, bytesLeft int) {
	f.inboxMu.Lock()
	defer f.inboxMu.Unlock()
	p, rest := f.arrived[s].pop()
	f.arrived[s] = rest
	if p == nil {
		delete(f.arrived, s)
	}
	return p, rest.size()
}
