package mux

import "github.com/txco/txco/channel/internal/wire"

// budget shares a Link's memory among its streams.
//
// A window cannot be taken back, and the reader may not wait, so each stream's
// worst case is set aside when its window is chosen. Every stream is sure of an
// equal floor. On top of that it gets a share of what is unclaimed, so the first
// streams get the full window and only a crowd gets less. Nothing that keeps to
// its window is ever reset for lack of room.
type budget struct {
	floor     int64 // for each stream
	unclaimed int64
	joining   int64  // left for fragments, which are released before they are whole
	shared    Memory // may be nil
}

// Memory is a bound that several Links share. It is channel.Memory.
type Memory interface {
	Window(least, most int) (granted int, release func())
	TryGrow(n int) bool
	Shrink(n int)
}

// leastShared is the smallest part of a Memory that is worth giving a stream.
const leastShared = 32 << 10

// join takes room for fragments, if there is any.
func (b *budget) join(n int64) bool {
	if n > b.joining || n > 0 && b.shared != nil && !b.shared.TryGrow(int(n)) {
		return false
	}
	b.joining -= n
	return true
}

func (b *budget) unjoin(n int64) {
	b.joining += n
	if n > 0 && b.shared != nil {
		b.shared.Shrink(int(n))
	}
}

// shares is into how many parts a stream divides the unclaimed memory to take one.
const shares = 12

func newBudget(o Options) budget {
	joining := o.MaxBuffer / 4
	half := (o.MaxBuffer - joining) / 2
	return budget{floor: half / int64(o.MaxStreams), unclaimed: half, joining: joining, shared: o.Memory}
}

// grant is one stream's part of the budget.
type grant struct {
	limits  wire.Limits // to receive by
	read    int         // the most to read from a socket at once
	claimed int64
	starved bool   // whether the shared Memory had no room for it
	release func() // of the shared Memory; may be nil
}

func (b *budget) claim(most wire.Limits) grant {
	// Data takes at most half a byte of memory for each that it counts, and a
	// window can be overshot by a frame.
	need := func(g grant) int64 { return (g.limits.Window+g.limits.Frame)/2 + int64(g.read) }
	g := grant{limits: most, read: int(min(most.Frame*3/8, batchBytes*2))}
	room := b.floor + b.unclaimed/shares
	if b.shared != nil {
		wanted := int(min(need(g), room))
		var granted int
		granted, g.release = b.shared.Window(min(leastShared, wanted), wanted)
		room, g.starved = int64(granted), granted == 0
	}
	if need(g) > room {
		g.limits.Frame = max(min(most.Frame, room/2), wire.MinFrameBytes)
		g.read = int(min(int64(g.read), g.limits.Frame*3/8))
		g.limits.Window = max(min(most.Window, 2*(room-int64(g.read))-g.limits.Frame), 1)
	}
	g.claimed = max(need(g)-b.floor, 0)
	b.unclaimed -= g.claimed
	return g
}

func (b *budget) unclaim(g grant) {
	b.unclaimed += g.claimed
	if g.release != nil {
		g.release()
	}
}
