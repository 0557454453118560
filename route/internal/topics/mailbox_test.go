package topics

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/processor"
)

// reader takes nothing by itself, and its socket is never full.
type reader struct {
	wakes   int
	evicted bool
}

func (r *reader) Wake()    { r.wakes++ }
func (*reader) Full() bool { return false }
func (r *reader) Evict()   { r.evicted = true }

func join(s *Space, id string) (*Mailbox, *reader) {
	r := new(reader)
	box := s.Open(id, r, nil)
	box.Apply(envelope.Changes{Join: []string{"t"}})
	return box, r
}

func TestEmptyMessagesToOneselfFillTheQueue(t *testing.T) {
	s := NewSpace("a", nil, Options{MaxQueueBytes: 10 * leastWeight})
	box, r := join(s, "me")
	for range 11 {
		if receipt, err := s.Send("me", processor.Message{Topic: "t", Self: true}, nil); err != nil || receipt.Ahead() {
			t.Fatal(receipt, err)
		}
	}
	if dropped := box.Close(); !r.evicted || dropped != 10 {
		t.Errorf("evicted: %t, with %d dropped", r.evicted, dropped)
	}
}

func TestTimersAndMessagesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSpace("a", nil, Options{MaxQueueBytes: 1 << 20})
		box, _ := join(s, "me")
		box.Apply(envelope.Changes{Timers: map[string]time.Duration{"A": time.Second, "B": 2 * time.Second, "C": 3 * time.Second, "X": time.Second}})
		for _, data := range []string{"1", "2"} {
			if _, err := s.Send("", processor.Message{Conn: "me", Data: data}, nil); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Minute)
		box.Apply(envelope.Changes{Timers: map[string]time.Duration{"X": 0}}) // which has rung
		var got []string
		for mail, err := box.Next(); err == nil; mail, err = box.Next() {
			got = append(got, mail.Timer+mail.Data)
		}
		if !slices.Equal(got, []string{"A", "1", "B", "2", "C"}) || box.Ready() {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnotherNodesMessagesWaitForNoOtherTenantAndSpareLaterMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := NewSpace("slow", nil, Options{MaxQueueBytes: 1 << 20}), NewSpace("quick", nil, Options{MaxQueueBytes: 1 << 20})
		f := &Fleet{FleetOptions: FleetOptions{Space: func(tenant string) *Space { return map[string]*Space{"slow": slow, "quick": quick}[tenant] }}}
		f.arrived, f.listening = map[*Space]*queue{}, t.Context()
		join(slow, "behind")
		earlier, _ := join(quick, "earlier")
		sent := time.Now()
		time.Sleep(time.Second)
		later, _ := join(quick, "later")

		f.unpack(encode("slow", []*parcel{{letter: letter{Message: processor.Message{Topic: "t", Data: strings.Repeat("x", 1<<20)}}}}), nil)
		f.unpack(encode("quick", []*parcel{{letter: letter{Message: processor.Message{Topic: "t", Close: true}, origin: origin{sent: sent.UnixNano()}}}}), nil)
		synctest.Wait()
		if _, err := earlier.Next(); !errors.Is(err, processor.ErrDismissed) || later.Ready() || time.Since(sent) != time.Second {
			t.Errorf("after %v, the earlier member has %v, and the later is ready: %t", time.Since(sent), err, later.Ready())
		}
		f.deliverers.Wait()
	})
}

func TestMembersAreWokenOnceTheSenderIsDoneOrTheirQueueIsLong(t *testing.T) {
	s := NewSpace("a", nil, Options{MaxQueueBytes: 1 << 20})
	_, r := join(s, "member")
	var later Wakes
	send := func(data string) {
		if _, err := s.Send("", processor.Message{Topic: "t", Data: data}, &later); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(wakes int) {
		t.Helper()
		if r.wakes != wakes {
			t.Fatalf("woken %d times, want %d", r.wakes, wakes)
		}
	}
	send("1")
	send("2")
	expect(0)
	later.Flush()
	expect(1)
	later.Flush()
	expect(1)
	send(strings.Repeat("x", s.longQueue()))
	expect(2)
}

// Whatever is gathered, each member gets just what was sent while it was one, in order.
func TestMessagesReachWhoeverWasAMember(t *testing.T) {
	random, pool := rand.New(rand.NewPCG(3, 4)), held.NewPool(1<<30)
	s := NewSpace("a", pool.Account(), Options{MaxQueueBytes: 1 << 30})
	var boxes [3]*Mailbox
	var member [3]bool
	var owed [3][]string
	for i := range boxes {
		boxes[i], _ = join(s, strconv.Itoa(i))
		member[i] = true
	}
	for n := range 20000 {
		switch i, action := random.IntN(3), random.IntN(40); action {
		case 0:
			member[i] = !member[i]
			boxes[i].Apply(map[bool]envelope.Changes{true: {Join: []string{"t"}}, false: {Leave: []string{"t"}}}[member[i]])
		case 1:
			got := string(boxes[i].AppendData(nil, random.IntN(4000)))
			for got != "" && strings.HasPrefix(got, owed[i][0]) {
				got, owed[i] = got[len(owed[i][0]):], owed[i][1:]
			}
			if got != "" {
				t.Fatalf("step %d: %q was not owed", n, got)
			}
		case 2, 3, 4:
			mail, err := boxes[i].Next()
			if (err == nil) != (len(owed[i]) > 0) || err == nil && mail.Data != owed[i][0] {
				t.Fatalf("step %d: got %q, %v; owed %.3q", n, mail.Data, err, owed[i])
			}
			owed[i] = owed[i][min(1, len(owed[i])):]
		default:
			from, data, count := min(action, 7)-5, strconv.Itoa(n)+";", 0
			for i := range boxes {
				if member[i] && i != from {
					owed[i] = append(owed[i], data)
					count++
				}
			}
			if receipt, err := s.Send(strconv.Itoa(from), processor.Message{Topic: "t", Data: data}, new(Wakes)); err != nil || receipt.Count != count {
				t.Fatalf("step %d: sent to %d, %v; want %d", n, receipt.Count, err, count)
			}
		}
	}
	for i, box := range boxes {
		if dropped := box.Close(); dropped != len(owed[i]) {
			t.Errorf("%d were dropped, and %d owed", dropped, len(owed[i]))
		}
	}
	if used := pool.Stats().Used; used != 0 {
		t.Errorf("%d bytes are still held", used)
	}
}

func TestMembersLeaveInAnyOrder(t *testing.T) {
	s := NewSpace("a", nil, Options{MaxQueueBytes: 1 << 20})
	boxes := map[string]*Mailbox{}
	for i := range 50 {
		boxes[strconv.Itoa(i)], _ = join(s, strconv.Itoa(i))
	}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(boxes)) {
		boxes[strconv.Itoa(i)].Close()
		delete(boxes, strconv.Itoa(i))
		got := s.Members("t")
		slices.Sort(got)
		if want := slices.Sorted(maps.Keys(boxes)); !slices.Equal(got, want) {
			t.Fatalf("the members are %q, want %q", got, want)
		}
	}
	if s.hasMembers() {
		t.Error("the topic outlived its members")
	}
}
