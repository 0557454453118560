package framing

import (
	"errors"
	"slices"
)

// Place is what a Cutter knows besides the bytes that are waiting. It is a stored format. Alternatives
// are counted from 1, and 0 is none.
type Place struct {
	// Lost counts the bytes of a message over the limit that are no longer held. Overrun is its alternative.
	Lost    int64 `json:"lost,omitempty"`
	Overrun int   `json:"overrun,omitempty"`
	// Shared is the alternative whose start ended the last message.
	Shared int `json:"shared,omitempty"`
}

// Save returns all that another Cutter needs to go on: the Place, and a copy of the bytes that have
// been fed and not yet cut.
func (c *Cutter) Save() (p Place, waiting []byte) {
	waiting = slices.Clone(c.window)
	p.Shared = c.numberOf(c.shared)
	if s := c.copied; s != nil {
		waiting = append(waiting, s.input[s.taken:]...)
		if s.lost > 0 {
			p.Lost, p.Overrun = s.lost, c.numberOf(c.rule)
		}
	}
	return p, waiting
}

func (c *Cutter) numberOf(r *rule) int {
	rules := c.Framing.orLines().rules
	for i := range rules {
		if &rules[i] == r {
			return i + 1
		}
	}
	return 0
}

// Restore takes a new Cutter, which has the saved one's Framing, to its Place. The waiting bytes are to be fed next.
func (c *Cutter) Restore(p Place) error {
	rules := c.Framing.orLines().rules
	numbered := func(n int) *rule {
		if n < 1 || n > len(rules) {
			return nil
		}
		return &rules[n-1]
	}
	c.rule, c.shared = numbered(p.Overrun), numbered(p.Shared)
	overruns := c.rule != nil && (c.rule.terminators != nil || c.rule.Quiet > 0)
	if p.Lost < 0 || p.Lost > 0 != overruns || p.Overrun != 0 && !overruns || p.Shared != 0 && (c.shared == nil || !c.shared.sharesMark([]byte(c.shared.Start))) {
		return errors.New("the place in the stream does not fit the framing")
	}
	if p.Lost > 0 {
		c.copied = &spill{lost: p.Lost}
	}
	return nil
}
