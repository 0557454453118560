package activity

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/plain"
)

const (
	// These switch to the terminal's other screen, with no cursor and no wrapping, and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"

	clearRow = "\x1b[%dH\x1b[2K"
	bold     = "\x1b[1m"
	normal   = "\x1b[m"

	ctrlC = 3

	// sizePoll is how often the terminal's size is read, since not every system signals a change.
	sizePoll = 200 * time.Millisecond
)

// screen is what the terminal shows.
type screen struct {
	sample *Sample // nil before the first
	err    error   // why the latest sample failed
	order  Order
	paused bool
}

type outcome struct {
	sample *Sample
	err    error
}

// Show keeps a terminal filled with a started Sampler's latest Sample, until ctx ends or the user quits.
// A read of the keyboard cannot be interrupted, so one is left waiting: the process should exit afterwards.
func Show(ctx context.Context, sampler *Sampler, order Order, keyboard, terminal *os.File) error {
	saved, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(keyboard.Fd()), saved) }() // fails only if the terminal has gone
	fmt.Fprint(terminal, enterScreen)
	defer fmt.Fprint(terminal, leaveScreen)

	var sampling sync.WaitGroup
	defer sampling.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, keys := make(chan outcome), make(chan byte)
	sampling.Go(func() { sendSamples(ctx, sampler, outcomes) })
	go sendKeys(ctx, keyboard, keys)

	s, drawn := screen{order: order}, ""
	for {
		cells, height, err := term.GetSize(int(terminal.Fd()))
		if err != nil {
			return err
		}
		if frame := s.frame(cells, height); frame != drawn {
			fmt.Fprint(terminal, frame)
			drawn = frame
		}
		select {
		case o := <-outcomes:
			s.take(o)
		case key, open := <-keys:
			if !open || key == 'q' || key == ctrlC {
				return nil
			}
			s.press(key)
		case <-time.After(sizePoll):
		case <-ctx.Done():
			return nil
		}
	}
}

func sendSamples(ctx context.Context, sampler *Sampler, outcomes chan<- outcome) {
	for {
		sample, err := sampler.Next(ctx)
		select {
		case outcomes <- outcome{sample, err}:
		case <-ctx.Done():
			return
		}
	}
}

func sendKeys(ctx context.Context, keyboard *os.File, keys chan<- byte) {
	defer close(keys)
	for key := []byte{0}; ; {
		if _, err := keyboard.Read(key); err != nil {
			return
		}
		select {
		case keys <- key[0]:
		case <-ctx.Done():
			return
		}
	}
}

func (s *screen) take(o outcome) {
	if s.paused {
		return
	}
	s.err = o.err
	if o.err == nil {
		s.sample = o.sample
		s.sample.Sort(s.order)
	}
}

func (s *screen) press(key byte) {
	switch key {
	case ' ':
		s.paused = !s.paused
	case 'm':
		s.order = ByMessages
	case 'b':
		s.order = ByBytes
	}
	if s.sample != nil {
		s.sample.Sort(s.order)
	}
}

// frame returns what redraws every row of a terminal of this size.
func (s *screen) frame(cells, height int) string {
	if cells == 0 || height == 0 { // as a serial line reports
		cells, height = 80, 24
	}
	lines := make([]line, height)
	if s.sample == nil {
		lines[0].text = "measuring…"
	} else {
		copy(lines, s.sample.fill(cells, height-1))
	}
	lines[height-1] = s.footer()

	var frame strings.Builder
	for i, l := range lines {
		fmt.Fprintf(&frame, clearRow, i+1)
		if l.heading {
			frame.WriteString(bold + clip(l.text, cells) + normal)
		} else {
			frame.WriteString(clip(l.text, cells))
		}
	}
	return frame.String()
}

func (s *screen) footer() line {
	switch {
	case s.paused:
		return line{"paused: space resumes, q quits", true}
	case s.err != nil:
		cause, _, _ := strings.Cut(s.err.Error(), "\n")
		return line{"out of date, trying again: " + plain.Line(cause), true}
	case s.order == ByBytes:
		return line{text: "q quit  space pause  m sort by messages"}
	}
	return line{text: "q quit  space pause  b sort by bytes"}
}
