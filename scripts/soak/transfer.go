package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const maxTransferBytes = 4 << 20

var (
	errOwnReset = errors.New("reset on purpose")
	errShort    = errors.New("the stream ended in good order, but too soon")
)

// transfer is an exchange between a client and the backend. The client sends its key;
// then each sends random bytes and their hash, and half-closes.
type transfer struct {
	visit          *visit
	key            uint64
	client, server part
	reached        atomic.Bool
	served         chan error
}

// part is what one end of a transfer does.
type part struct {
	seed   uint64
	size   int
	waits  bool          // sends nothing until the other end has half-closed
	resets bool          // half way through sending
	stalls time.Duration // before it reads
}

// newHash starts from the seed, so that another connection's data cannot match.
func (p part) newHash() hash.Hash {
	h := sha256.New()
	h.Write(binary.BigEndian.AppendUint64(nil, p.seed))
	return h
}

// patient times each read and write, and not the whole of a transfer, which can take
// minutes on a busy machine.
type patient struct{ duplex }

func (c patient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(waitLimit)) // if it is closed, the read will say so
	return c.duplex.Read(p)
}

func (c patient) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(waitLimit))
	return c.duplex.Write(p)
}

// streamManners are the ways in which a transfer can go.
func streamManners(kind string, carry func(*visit, *transfer) error) []manner {
	with := func(name string, slow bool, adjust func(*visit, *transfer)) manner {
		return manner{name: kind + ", " + name, slow: slow, act: func(v *visit) error {
			t := v.newTransfer()
			adjust(v, t)
			return carry(v, t)
		}}
	}
	return []manner{
		with("both ways at once", false, func(*visit, *transfer) {}),
		with("client half-closes first", false, func(_ *visit, t *transfer) { t.server.waits = true }),
		with("backend half-closes first", false, func(_ *visit, t *transfer) { t.client.waits = true }),
		with("client resets", false, func(v *visit, t *transfer) { t.client.resets, t.server.waits = true, v.rng.IntN(2) == 0 }),
		with("backend resets", false, func(v *visit, t *transfer) { t.server.resets, t.client.waits = true, v.rng.IntN(2) == 0 }),
		with("one end stalls", true, func(v *visit, t *transfer) {
			ends := []*part{&t.client, &t.server}
			i := v.rng.IntN(2)
			ends[i].stalls = v.timeout()/2 + time.Duration(v.rng.Int64N(int64(v.timeout()/2)))
			ends[1-i].size = 4 * maxTransferBytes // more than sockets and a window hold
		}),
	}
}

func (v *visit) newTransfer() *transfer {
	newPart := func() part { return part{seed: v.rng.Uint64(), size: v.size(maxTransferBytes) - 1} }
	return &transfer{visit: v, key: v.rng.Uint64(), client: newPart(), server: newPart(), served: make(chan error, 1)}
}

func relayed(v *visit, t *transfer) error {
	if !t.client.resets && !t.server.resets {
		v.claim.reason = "eof"
		v.claim.whole = v.door.front != passthrough // where the node counts encrypted bytes
	}
	return t.run(v.conn)
}

// run is the client's end.
func (t *transfer) run(conn duplex) error {
	v := t.visit
	conn = patient{conn}
	v.transfers.Store(t.key, t)
	defer v.transfers.Delete(t.key)
	if err := binary.Write(conn, binary.BigEndian, t.key); err != nil {
		return err
	}
	switch err := t.exchange(conn, t.client, t.server); {
	case errors.Is(err, errOwnReset), t.server.resets && t.reached.Load() && !errors.Is(err, os.ErrDeadlineExceeded):
		v.count("transfers reset", 1)
		return nil
	case err != nil:
		return err
	}
	select {
	case err := <-t.served:
		if err != nil {
			return fmt.Errorf("at the backend: %w", err)
		}
		v.count("transfers whole", 1)
		return nil
	case <-time.After(waitLimit):
		return fmt.Errorf("at the backend: %w", os.ErrDeadlineExceeded)
	}
}

// serveTransfer is the backend's end.
func (s *soak) serveTransfer(conn duplex) {
	var key uint64
	err := errors.Join(conn.SetDeadline(time.Now().Add(waitLimit)), binary.Read(conn, binary.BigEndian, &key))
	found, ok := s.transfers.Load(key)
	if err != nil || !ok { // its client has left
		conn.Reset()
		return
	}
	t := found.(*transfer)
	t.reached.Store(true)
	err = t.exchange(patient{conn}, t.server, t.client)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.violate("service", "%v: the backend was left waiting: %v", t.visit, err)
	}
	t.served <- err
}

// exchange plays one part against the other, and resets conn if that fails.
func (t *transfer) exchange(conn duplex, own, other part) error {
	var sender errgroup.Group
	start := func() { sender.Go(func() error { return own.send(conn) }) }
	if !own.waits {
		start()
	}
	time.Sleep(own.stalls)
	readErr := t.receive(conn, other)
	if readErr == nil && own.waits {
		start()
	} else if readErr != nil && !errors.Is(readErr, errShort) {
		conn.Reset()
	}
	writeErr := sender.Wait()
	// The kernel reports a reset once: if the write had it, the read sees a plain end.
	if errors.Is(readErr, errShort) && writeErr == nil && t.reached.Load() {
		t.visit.violate("resets", "%v: %v (the client's read: %t)", t.visit, readErr, own == t.client)
	}
	err := errors.Join(readErr, writeErr)
	if err != nil {
		conn.Reset()
	}
	return err
}

func (p part) send(conn duplex) error {
	rng, sum, left := rand.New(rand.NewPCG(p.seed, 0)), p.newHash(), p.size
	if p.resets {
		left /= 2
	}
	for buffer := make([]byte, min(left, 128<<10)); left > 0; {
		piece := buffer[:min(left, 1+rng.IntN(len(buffer)))]
		fill(piece, rng)
		sum.Write(piece)
		if _, err := conn.Write(piece); err != nil {
			return err
		}
		left -= len(piece)
	}
	if p.resets {
		conn.Reset()
		return errOwnReset
	}
	if _, err := conn.Write(sum.Sum(nil)); err != nil {
		return err
	}
	return conn.CloseWrite()
}

func (t *transfer) receive(conn duplex, from part) error {
	sum := from.newHash()
	n, err := io.Copy(sum, io.LimitReader(conn, int64(from.size)))
	if err != nil {
		return err
	}
	var trailer []byte
	if n == int64(from.size) {
		trailer, err = io.ReadAll(io.LimitReader(conn, sha256.Size+1))
		if err != nil {
			return err
		}
	}
	if len(trailer) < sha256.Size {
		return errShort
	}
	if !bytes.Equal(trailer, sum.Sum(nil)) {
		t.visit.violate("hashes", "%v: %d bytes have the hash %x, and were followed by %x", t.visit, n, sum.Sum(nil), trailer)
	}
	t.visit.count("hashes checked", 1)
	t.visit.count("bytes hashed", n)
	return nil
}
