package topics

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/processor"
)

// holdingFleet returns a Fleet with no store that waits for Resume, and a member of its topic.
func holdingFleet(t *testing.T) (*Fleet, *Mailbox) {
	f := &Fleet{listening: t.Context()}
	s := NewSpace("a", nil, Options{MaxQueueBytes: 1 << 20, Fleet: f})
	f.Space = func(string) *Space { return s }
	f.arrived, f.lanes = map[*Space]*queue{}, map[string]*lane{}
	f.wanted, f.interrupt, f.down = map[string]*interest{}, func() {}, true // so that a join waits for nothing
	f.setHolding()
	t.Cleanup(f.deliverers.Wait)
	box, _ := join(s, "me")
	return f, box
}

func batchOf(serial uint64, data string, n note) Batch {
	p := &parcel{letter: letter{Message: processor.Message{Topic: "t", Data: data}}}
	p.note = n
	return Batch{Sender: "other", Serial: serial, Data: encode("a", []*parcel{p})}
}

func TestWhatBothSidesOfAHandoverHaveHeardArrivesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, box := holdingFleet(t)
		one, two, three := batchOf(1, "1", note{}), batchOf(2, "2", note{}), batchOf(3, "3", note{})
		f.take(two)
		f.Resume([]Batch{one, two, three})
		f.take(three)
		f.take(batchOf(4, "4", note{}))
		for _, want := range []string{"1", "2", "3", "4", ""} {
			expectMail(t, box, want)
		}
	})
}

func TestACallThatFailedDuringAHandoverIsNotDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, box := holdingFleet(t)
		long := strings.Repeat("x", 1<<19) // so that what follows waits for the member
		f.take(batchOf(3, "", note{kind: noteWithdrawn, call: "late"}))
		f.take(batchOf(4, "locate", note{kind: noteCall, call: "waiting", wait: time.Minute}))
		f.Resume([]Batch{batchOf(1, "reboot", note{kind: noteCall, call: "late", wait: time.Minute}), batchOf(2, long, note{})})
		synctest.Wait()
		if mail, _ := box.Next(); mail.Data != long {
			t.Errorf("the first mail is %.20q", mail.Data)
		}
		f.deliverers.Wait()
		expectMail(t, box, "locate")
	})
}
