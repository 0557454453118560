package topics

import "time"

// wakeCost is about what a receiver's write takes.
const wakeCost = 10 * time.Microsecond

// longQueue is as much as is worth one write. A receiver that has more is woken at once.
func (s *Space) longQueue() int { return min(32<<10, s.backlog()) }

// Wakes are the receivers that a sender has yet to wake. Each then writes to its socket, so a
// sender first finishes the input at hand, and its messages share those writes.
type Wakes struct{ readers []Reader }

// Cost estimates the work that Flush leads to.
func (w *Wakes) Cost() time.Duration { return time.Duration(len(w.readers)) * wakeCost }

// Flush wakes the receivers. It must come before the sender waits for anything.
func (w *Wakes) Flush() {
	for _, reader := range w.readers {
		reader.Wake()
	}
	clear(w.readers)
	w.readers = w.readers[:0]
}
