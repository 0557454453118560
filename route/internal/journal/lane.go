package journal

import (
	"context"

	"github.com/txco/txco/route/held"
)

const (
	// maxLaneBytes is how much one tenant adds to a commit before its runs wait. It bounds how long
	// that tenant's flood holds up another's write.
	maxLaneBytes = 1 << 20
	// grain is the step in which a Lane takes its tenant's memory.
	grain = 16 << 10
)

// Lane is one tenant's part of the writes that are not on disk yet. It is under the Journal's lock.
type Lane struct {
	journal   *Journal
	tenant    string
	hold      *held.Hold
	gathering int  // bytes in the Commit that is gathering
	counted   int  // what hold has for those
	writing   int  // what it has for the Commit that is under way
	squeezed  bool // whether the node could not spare that
}

// LaneLocked returns a tenant's Lane.
func (j *Journal) LaneLocked(tenant string) *Lane {
	l := j.lanes[tenant]
	if l == nil {
		l = &Lane{journal: j, tenant: tenant, hold: j.options.Memory(tenant).Hold()}
		j.lanes[tenant] = l
	}
	return l
}

// FullLocked reports whether the tenant must wait for a commit before it writes more.
func (l *Lane) FullLocked() bool { return l.gathering >= maxLaneBytes || l.squeezed }

// AddLocked counts a write of so many bytes, which must not be 0, and returns its Commit.
func (l *Lane) AddLocked(bytes int) *Commit {
	c := l.journal.gathering.Load()
	if l.gathering == 0 {
		c.lanes = append(c.lanes, l)
	}
	l.gathering += bytes
	if more := l.gathering - l.counted; more > 0 {
		l.counted += more + grain
		l.squeezed = !l.hold.Add(more + grain)
	}
	return c
}

func (l *Lane) beginLocked() {
	l.writing += l.counted
	l.gathering, l.counted = 0, 0
}

func (l *Lane) endLocked() {
	l.hold.Shrink(l.writing)
	l.writing, l.squeezed = 0, false
}

// AwaitRoomLocked lets go of the lock until something has ended that may have made room.
func (j *Journal) AwaitRoomLocked(ctx context.Context) error {
	if j.progress == nil {
		j.progress = make(chan struct{})
	}
	progress := j.progress
	j.start()
	j.Unlock()
	defer j.Lock()
	select {
	case <-progress:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// MadeRoomLocked ends the calls of AwaitRoomLocked.
func (j *Journal) MadeRoomLocked() {
	if j.progress != nil {
		close(j.progress)
		j.progress = nil
	}
}
