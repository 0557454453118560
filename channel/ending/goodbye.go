package ending

import (
	"encoding/binary"
	"sync/atomic"
)

// The types of TLS record that an alert can be sent in.
const (
	alertRecord = 21
	dataRecord  = 23 // TLS 1.3 gives this type to every encrypted record
)

const recordHeaderBytes = 5

// alertForms are the records of an encrypted alert, with the length of their content.
var alertForms = []struct {
	kind   byte
	length int
}{
	{dataRecord, 19},
	{alertRecord, 26}, // TLS 1.2 with AES-GCM
	{alertRecord, 18}, // with ChaCha20
	{alertRecord, 48}, // with CBC and SHA-1
	{alertRecord, 64}, // with CBC and SHA-256
	{alertRecord, 80}, // with CBC and SHA-384
}

// Goodbye tells whether a TLS session that a relay carries has come to its end.
//
// Each peer of such a session sends a closing alert, and most close without waiting
// for the other's. The alert that meets a closed socket draws a reset, though nothing
// is amiss. A relay passes that reset on like any other, and Goodbye decides only what
// it reports: two bytes of data under TLS 1.3 look the same as an alert.
//
// Both directions share one Goodbye. The zero value is ready for use.
type Goodbye struct {
	alertBytes atomic.Int64 // of the alert that was carried last, or 0 if that was data
	lostBytes  atomic.Int64
}

// Carrying comes before p is passed on, in either direction.
func (g *Goodbye) Carrying(p []byte) {
	if size := int64(finalAlertBytes(p)); size != g.alertBytes.Load() {
		g.alertBytes.Store(size)
	}
}

// Lost counts bytes that one side has sent and the other will not get.
func (g *Goodbye) Lost(n int) { g.lostBytes.Add(int64(n)) }

// Said reports whether an alert was carried last, and no more than the two alerts were lost.
func (g *Goodbye) Said() bool {
	size := g.alertBytes.Load()
	return size > 0 && g.lostBytes.Load() <= 2*size
}

// finalAlertBytes returns the size of the alert that p ends with, or 0.
func finalAlertBytes(p []byte) int {
	for _, form := range alertForms {
		size := recordHeaderBytes + form.length
		if len(p) < size {
			continue
		}
		record := p[len(p)-size:]
		if record[0] == form.kind && record[1] == 3 && record[2] == 3 && int(binary.BigEndian.Uint16(record[3:])) == form.length {
			return size
		}
	}
	return 0
}
