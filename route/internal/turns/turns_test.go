package turns

import (
	"runtime"
	"testing"
)

func TestAGateAdmitsOneForEachProcessor(t *testing.T) {
	s, err := NewScheduler()
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	busy, quiet := s.Gate(), s.Gate()
	busy.Connect()
	if !busy.Pass() {
		t.Error("a tenant that is alone needs a turn")
	}
	quiet.Connect()
	for range runtime.GOMAXPROCS(0) {
		busy.Enter()
	}
	if busy.Pass() || busy.TryEnter() || !quiet.TryEnter() {
		t.Error("the busy tenant got another turn, or the quiet one none")
	}
	busy.Leave()
	busy.Spend(quantum)
	if busy.TryEnter() {
		t.Error("a tenant went on after its quantum")
	}
	busy.Enter()
	if busy.Due() {
		t.Error("stepping aside did not begin a quantum")
	}
}
