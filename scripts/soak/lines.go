package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// reply is what the rules answer a line with.
type reply struct {
	Line           []byte
	RID, Previous  string
	Client, Tenant string
	First, Second  int64 // the version, according to each scope
}

// dialogue is a visit to the line handler.
type dialogue struct {
	*visit
	replies  *bufio.Reader
	previous string // the run that answered the last line
}

// greet reads the greeting, which gives the connection's ID.
func greet(v *visit) (*dialogue, error) {
	d := &dialogue{visit: v, replies: bufio.NewReader(v.conn)}
	began := time.Now()
	greeting, err := d.replies.ReadString('\n')
	v.peak("ms for the slowest greeting", time.Since(began).Milliseconds())
	if err != nil {
		return nil, fmt.Errorf("no greeting: %w", err)
	}
	var ok bool
	v.claim.id, ok = strings.CutSuffix(greeting, "-1\n")
	if !ok {
		v.violate("replies", "%v was greeted with %q", v, greeting)
	}
	if v.tenant.downSince(v.began) {
		v.violate("deactivation", "%v was greeted by a stack that was deactivated", v)
	}
	v.claim.least, v.claim.most = 1, 1
	return d, nil
}

func (d *dialogue) textLine() []byte {
	return fmt.Appendf(nil, `{"visit":%d,"text":"%x"}%s`, d.number, d.noise(d.size(500)), []string{"\n", "\r\n"}[d.rng.IntN(2)])
}

func (d *dialogue) junkLine() []byte {
	switch d.rng.IntN(8) {
	case 0:
		return append(bytes.Repeat([]byte("x"), maxLineBytes-1+d.rng.IntN(4)), '\n')
	case 1:
		return append(bytes.Repeat([]byte(`{"a":[`), d.size(2000)), '\n')
	}
	return append(bytes.ReplaceAll(d.noise(d.size(8<<10)-1), []byte("\n"), nil), '\n')
}

// ask sends n lines in arbitrary pieces, and checks their replies. The last batch is
// followed by part of a line and a half-close, without waiting for any.
func (d *dialogue) ask(n int, line func() []byte, last bool) error {
	var text []byte
	var due [][]byte
	for range n {
		next := line()
		text = append(text, next...)
		if len(next) <= maxLineBytes+1 {
			due = append(due, next)
		}
	}
	if last {
		text = append(text, "unfinished"[:d.rng.IntN(10)]...)
	}
	d.claim.most += int64(len(due))
	oldest, began := d.tenant.live.Load(), d.tenant.phase()

	var writer errgroup.Group
	writer.Go(func() error {
		for len(text) > 0 {
			n, err := d.conn.Write(text[:min(len(text), d.size(256<<10))])
			text = text[n:]
			if err != nil {
				return err
			}
		}
		if last {
			return d.conn.CloseWrite()
		}
		return nil
	})
	var err error
	for ; len(due) > 0 && err == nil; due = due[1:] {
		err = d.expect(due[0], oldest)
		if err != nil {
			d.conn.Reset()
		} else if d.tenant.downSince(began) {
			d.violate("deactivation", "%v was answered by a stack that was deactivated", d)
		}
	}
	return errors.Join(err, writer.Wait())
}

// expect checks that the next reply is to line, on this connection, from rules no
// older than the version oldest.
func (d *dialogue) expect(line []byte, oldest int64) error {
	began := time.Now()
	text, err := d.replies.ReadBytes('\n')
	d.peak("ms for the slowest reply", time.Since(began).Milliseconds())
	if err != nil {
		return fmt.Errorf("no reply: %w", err)
	}
	d.claim.least++
	d.count("replies checked", 1)
	rid := fmt.Sprintf("%s-%d", d.claim.id, d.claim.least)
	var got reply
	switch err := json.Unmarshal(text, &got); {
	case err != nil || !bytes.Equal(got.Line, line):
		d.violate("replies", "%v sent %.60q, and got %.300q", d, line, text)
	case got.RID != rid || got.Previous != d.previous || got.Client != d.clientIP().String() || got.Tenant != d.tenant.slug:
		d.violate("own connection", "%v, from %v, expected run %s after %q, and got run %s after %q, for %s of %s",
			d, d.clientIP(), rid, d.previous, got.RID, got.Previous, got.Client, got.Tenant)
	case got.First != got.Second || got.First < oldest || got.First > d.tenant.sent.Load():
		d.violate("versions", "%v was answered by versions %d and %d, when %d was live", d, got.First, got.Second, oldest)
	}
	d.previous = rid
	return nil
}

// end expects the node to close the connection in good order, and say nothing more.
func (d *dialogue) end(reason string) error {
	rest, err := io.ReadAll(d.replies)
	if len(rest) > 0 {
		d.violate("replies", "%v got %.300q, which answers no line", d, rest)
	}
	d.claim.reason, d.claim.whole = reason, true
	return err
}

// talk asks in batches of up to most lines, and ends with a half-close.
func talk(v *visit, batches, most int, line func(*dialogue) []byte) error {
	d, err := greet(v)
	for ; err == nil && batches > 0; batches-- {
		err = d.ask(v.size(most), func() []byte { return line(d) }, batches == 1)
	}
	if err != nil {
		return err
	}
	return d.end("eof")
}

func converse(v *visit) error  { return talk(v, v.size(50), 4, (*dialogue).textLine) }
func halfClose(v *visit) error { return talk(v, 1, 200, (*dialogue).textLine) }
func junkLines(v *visit) error { return talk(v, v.size(5), 20, (*dialogue).junkLine) }

func resetLines(v *visit) error {
	d, err := greet(v)
	for n := v.size(20); err == nil && n > 0; n-- {
		v.claim.most++
		_, err = v.conn.Write(d.textLine())
	}
	v.conn.Reset()
	return err
}

func stallInALine(v *visit) error {
	d, err := greet(v)
	if err != nil {
		return err
	}
	if err := d.ask(1, d.textLine, false); err != nil {
		return err
	}
	if _, err := io.WriteString(v.conn, "unfinished"); err != nil {
		return err
	}
	return d.end("idle")
}

// neverRead sends lines until the node gives up on their replies.
func neverRead(v *visit) error {
	_, err := greet(v)
	if err != nil {
		return err
	}
	for line := append(bytes.Repeat([]byte("x"), maxLineBytes), '\n'); err == nil; {
		v.claim.most++
		_, err = v.conn.Write(line)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	v.claim.reason = "stalled"
	return nil
}
