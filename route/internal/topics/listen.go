package topics

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
)

// reviewEvery is how often a node stops listening for tenants that have no members left.
const reviewEvery = 2 * time.Second

// interests are the tenants whose topics this node wants to hear.
type interests struct {
	begun chan struct{} // closed once the first attempt to listen has ended
	begin func()        // closes it

	interestsMu sync.Mutex
	wanted      map[string]*interest
	down        bool   // whether the latest attempt to listen has failed
	leaving     bool   // whether the listener is to end, once it has all that has been sent
	interrupt   func() // has the listener look at wanted again
}

type interest struct {
	space *Space
	heard chan struct{} // closed, and then nil, once it is listened to or cannot be
}

// subscribe has the node listen for a Space that has gained a member. If that is not in
// force yet, it returns a channel that is closed when it is.
func (f *Fleet) subscribe(s *Space) <-chan struct{} {
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	want := f.wanted[s.tenant]
	if want == nil {
		want = new(interest)
		if !f.down {
			want.heard = make(chan struct{})
		}
		f.wanted[s.tenant] = want
		f.interrupt()
	}
	want.space = s
	return want.heard
}

func (f *Fleet) listenLoop(ctx context.Context) {
	pieces := &joiner{sealer: f.sealer, latest: map[string]pieceHeader{}}
	for {
		err := f.listen(ctx, pieces)
		wasDown := f.setDown()
		f.begin()
		if ctx.Err() == nil && err != nil && !wasDown {
			f.Logger.Warn("messages from other nodes are being missed", zap.Error(err))
		}
		if f.isLeaving() {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryAfter):
		}
	}
}

// setDown spares new members a wait for what cannot happen now.
func (f *Fleet) setDown() (wasDown bool) {
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	for _, want := range f.wanted {
		want.settle()
	}
	wasDown, f.down = f.down, true
	return wasDown
}

func (f *Fleet) isDown() bool {
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	return f.down
}

func (f *Fleet) isLeaving() bool {
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	return f.leaving
}

func (i *interest) settle() {
	if i.heard != nil {
		close(i.heard)
		i.heard = nil
	}
}

// listen delivers what the other nodes publish, until its connection fails or the node is leaving.
func (f *Fleet) listen(ctx context.Context, pieces *joiner) error {
	subscriber, err := f.Store.Subscribe(ctx)
	if err != nil {
		return err
	}
	defer subscriber.Close()
	for {
		round, cancel := context.WithTimeout(ctx, reviewEvery)
		channels := f.review(cancel)
		if f.isLeaving() {
			cancel()
			return subscriber.Drain(ctx, func(payload string) { f.hear(pieces, payload) })
		}
		hidden := make([]string, len(channels))
		for i, channel := range channels {
			hidden[i] = f.sealer.hide(channel)
		}
		err := subscriber.ListenTo(ctx, hidden)
		if err == nil {
			f.confirm(channels)
			f.begin()
			err = f.receive(ctx, round, subscriber, pieces)
		}
		cancel()
		if err != nil {
			return err
		}
	}
}

// review returns the channels to listen to. interrupt is called if more are wanted.
func (f *Fleet) review(interrupt func()) []string {
	f.holdingMu.Lock() // while messages are held, the members are on their way
	defer f.holdingMu.Unlock()
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	f.interrupt = interrupt
	channels := []string{directChannel, callChannel}
	for tenant, want := range f.wanted {
		if f.holds || want.space.hasMembers() {
			channels = append(channels, tenant)
			continue
		}
		want.settle()
		delete(f.wanted, tenant)
	}
	return channels
}

func (f *Fleet) confirm(channels []string) {
	f.interestsMu.Lock()
	defer f.interestsMu.Unlock()
	if f.down {
		f.Logger.Info("messages from other nodes are arriving again")
	}
	f.down = false
	for _, tenant := range channels {
		if want := f.wanted[tenant]; want != nil {
			want.settle()
		}
	}
}

// receive delivers notifications until round ends.
func (f *Fleet) receive(ctx, round context.Context, subscriber *store.Subscriber, pieces *joiner) error {
	for round.Err() == nil {
		payload, err := subscriber.Next(round)
		if err != nil && round.Err() == nil {
			return err
		} else if err != nil {
			break
		}
		f.hear(pieces, payload)
	}
	return ctx.Err()
}

func (f *Fleet) hear(pieces *joiner, payload string) {
	data, err := pieces.add(payload)
	if err != nil {
		f.refusals.Do(func() { f.Logger.Warn("cannot read messages from another node", zap.Error(err)) })
	} else if data != nil {
		f.take(Batch{Sender: pieces.sender, Serial: pieces.latest[pieces.sender].Serial, Data: data})
	}
}

// unpack has a batch delivered, except for the calls that are known to be withdrawn.
func (f *Fleet) unpack(batch []byte, withdrawn map[string]bool) {
	tenant, letters, err := decode(batch)
	if err != nil {
		f.Logger.Warn("cannot read messages from another node", zap.Error(err))
		return
	}
	space := f.Space(tenant)
	for _, l := range letters {
		if l.kind == noteCall && withdrawn[l.call] {
			continue
		}
		if l.kind > noteCall {
			f.arrive(space, space.wrap(l))
			continue
		}
		p, err := space.pack(l)
		if err != nil {
			f.Lost(tenant, 1, err)
			continue
		}
		f.arrive(space, p)
	}
}
