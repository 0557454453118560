package listener

import (
	"slices"
	"testing"
)

func TestOnlyANewRecordOfConnectionsCostsACollection(t *testing.T) {
	s := stackShrinker{due: make(chan struct{}, 1)}
	var collected []int
	for range 3 { // waves that come and go
		for open := range 9000 {
			s.observe(open)
			if len(s.due) > 0 {
				<-s.due
				collected = append(collected, open)
			}
		}
	}
	if want := []int{1000, 2000, 3000, 4000, 5000, 6250, 7812}; !slices.Equal(collected, want) {
		t.Errorf("collected at %v open connections, want %v", collected, want)
	}
}
