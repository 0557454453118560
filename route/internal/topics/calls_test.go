package topics

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/processor"
)

func callSpace() *Space { return NewSpace("a", nil, Options{MaxQueueBytes: 1 << 20}) }

func dial(t *testing.T, s *Space, data string, wait time.Duration) *Call {
	t.Helper()
	c, err := s.Call(processor.Message{Topic: "t", Data: data}, wait)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// expectMail checks the next message, which is "" if there is to be none.
func expectMail(t *testing.T, box *Mailbox, want string) {
	t.Helper()
	synctest.Wait()
	if mail, _ := box.Next(); mail.Data != want {
		t.Fatalf("the mail is %q; want %q", mail.Data, want)
	}
}

func expectResult(t *testing.T, c *Call, want string, wantErr error) {
	t.Helper()
	<-c.Done()
	if answer, err := c.Result(); answer.JSON != want || !errors.Is(err, wantErr) {
		t.Fatalf("got %q, %v; want %q, %v", answer.JSON, err, want, wantErr)
	}
}

func TestTheNextCallWaitsForALateAnswer(t *testing.T) {
	for name, c := range map[string]struct{ wait, held time.Duration }{
		"until that is no longer expected": {time.Minute, lateness},
		"for half of its own time":         {time.Second, time.Second / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := callSpace()
				box, _ := join(s, "me")
				first := dial(t, s, "1", time.Second)
				expectMail(t, box, "1")
				expectResult(t, first, "", ErrUnanswered)
				second := dial(t, s, "2", c.wait)
				time.Sleep(c.held - time.Millisecond)
				expectMail(t, box, "")
				time.Sleep(time.Millisecond)
				expectMail(t, box, "2")
				box.Answer(box.Owed(), "two")
				expectResult(t, second, "two", nil)
			})
		})
	}
}

func TestACallWithLittleTimeLeftIsNotSentAfterAnUnansweredOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := callSpace()
		box, _ := join(s, "me")
		dial(t, s, "1", time.Second)
		expectMail(t, box, "1")
		second := dial(t, s, "2", 1100*time.Millisecond)
		time.Sleep(1099 * time.Millisecond)
		expectMail(t, box, "")
		expectResult(t, second, "", ErrNoTurn)
		if box.Answer(box.Owed(), "one") {
			t.Error("a late answer passed for one in time")
		}
	})
}

func TestEveryMemberGetsACallThatOneHasAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := callSpace()
		quick, _ := join(s, "quick")
		slow, _ := join(s, "slow")
		leaving, _ := join(s, "leaving")
		c := dial(t, s, "1", time.Second)
		leaving.Close()
		expectMail(t, quick, "1")
		quick.Answer(quick.Owed(), "first")
		expectMail(t, slow, "1")
		if !slow.Answer(slow.Owed(), "second") {
			t.Error("a second answer was taken for a late one")
		}
		expectResult(t, c, "first", nil)
	})
}

func TestWaitingCallsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := callSpace()
		join(s, "me")
		for range 1 + maxWaitingCalls {
			dial(t, s, "x", time.Second)
		}
		expectResult(t, dial(t, s, "x", time.Second), "", ErrTooMany)
		for i := len(s.callers); i <= maxCallers; i++ {
			id := strconv.Itoa(i)
			s.Open(id, new(reader), nil)
			if _, err := s.Call(processor.Message{Conn: id}, time.Second); errors.Is(err, ErrTooMany) != (i == maxCallers) {
				t.Fatalf("call %d: %v", i, err)
			}
		}
	})
}

// Each receiver answers with the latest call that it was given, so any other answer is a mix-up.
func TestCallsInAnyOrderGetTheirOwnAnswersAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, s := rand.New(rand.NewPCG(1, 2)), callSpace()
		boxes, latest := make([]*Mailbox, 3), make([]string, 3)
		for i := range boxes {
			boxes[i], _ = join(s, strconv.Itoa(i))
		}
		calls := []*Call{dial(t, s, "0", time.Second)}
		for range 20_000 {
			i := random.IntN(len(boxes))
			switch n := random.IntN(40); {
			case n < 4:
				calls = append(calls, dial(t, s, strconv.Itoa(len(calls)), time.Duration(1+random.IntN(3000))*time.Millisecond))
			case n < 5:
				calls[max(len(calls)-1-random.IntN(4), 0)].Abandon()
			case n < 6:
				boxes[i].Close()
				boxes[i], _ = join(s, strconv.Itoa(i))
			case n < 7:
				saved := boxes[i].Save()
				boxes[i] = s.Open(strconv.Itoa(i), new(reader), nil)
				boxes[i].Restore(saved)
			case n < 10:
				if _, err := s.Send("", processor.Message{Topic: "t"}, nil); err != nil {
					t.Fatal(err)
				}
			case n < 13:
				time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
				synctest.Wait()
			case n < 30:
				if mail, _ := boxes[i].Next(); mail.Data != "" {
					latest[i] = mail.Data
				}
			case boxes[i].Owed() != "":
				boxes[i].Answer(boxes[i].Owed(), latest[i])
			}
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		answered := 0
		for i, c := range calls {
			<-c.Done()
			if _, err := c.Result(); err == nil {
				expectResult(t, c, strconv.Itoa(i), nil)
				answered++
			}
		}
		if answered < len(calls)/4 || len(s.callers)+len(s.received) > 0 {
			t.Errorf("%d of %d were answered, and %d callers and %d calls are left", answered, len(calls), len(s.callers), len(s.received))
		}
	})
}
