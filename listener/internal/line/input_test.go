package line

import (
	"testing"
	"time"
)

func TestOnlyAWholePauseShowsThatALagHidNone(t *testing.T) {
	const quiet = 100 * time.Millisecond
	for name, tt := range map[string]struct {
		lag, waited time.Duration
		hides       bool
	}{
		"input was waiting":            {lag: time.Second, waited: 0, hides: true},
		"the reader had no processor":  {lag: time.Second, waited: 5 * time.Millisecond, hides: true},
		"the client had been silent":   {lag: time.Second, waited: quiet},
		"too short a lag for a pause":  {lag: quiet / 4, waited: quiet / 4},
		"a pause may span lag and all": {lag: quiet / 2, waited: quiet / 2, hides: true},
	} {
		in := input{listening: time.Now(), lag: tt.lag}
		in.add([]byte("x"), in.listening.Add(tt.waited))
		if got := in.arrived.parts[0].hides(quiet); got != tt.hides {
			t.Errorf("%s: hides is %v", name, got)
		}
	}
}

// A full chunk counts its capacity against its tenant's memory.
func TestALongMessageFromASnapshotLeavesNoBufferToOtherConnections(t *testing.T) {
	restoreParts([]SavedPart{{Data: make([]byte, 10<<20)}}).release()
	if room := cap(newChunk().data); room > maxPooled {
		t.Errorf("a new chunk has room for %d bytes", room)
	}
}
