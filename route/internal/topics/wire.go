package topics

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A batch is a tenant's slug and then its messages: for each, flags, topic, connection,
// sender, time and data. Every field comes after its length, as a varint. The flags of
// a part of a call are followed by its note.
//
// A notification holds under 8000 bytes of text, so a batch goes in pieces, each sealed
// by itself. Those of one transaction arrive together and in order.

// pieceBytes leaves room for a piece's seal, and for base64.
const pieceBytes = 5880

// piece is a part of a batch.
type piece struct {
	pieceHeader
	data []byte
}

type pieceHeader struct {
	Serial      uint64 // counts its sender's pieces, from 1
	Sent        int64  // Unix time
	First, Last bool   // of its batch
}

// The flags of a message.
const (
	flagJSON  = "j"
	flagSelf  = "s"
	flagClose = "c"
)

func encode(tenant string, parcels []*parcel) (batch []byte) {
	add := func(fields ...string) {
		for _, field := range fields {
			batch = append(binary.AppendUvarint(batch, uint64(len(field))), field...)
		}
	}
	flag := func(set bool, flag string) string {
		if set {
			return flag
		}
		return ""
	}
	add(tenant)
	for _, p := range parcels {
		add(flag(p.JSON, flagJSON)+flag(p.Self, flagSelf)+flag(p.Close, flagClose)+p.suffix(), p.Topic, p.Conn, p.from, strconv.FormatInt(p.sent, 10), p.Data)
	}
	return batch
}

var errMalformed = errors.New("the batch is malformed")

func decode(batch []byte) (tenant string, letters []letter, err error) {
	next := func() string {
		size, n := binary.Uvarint(batch)
		if n <= 0 || size > uint64(len(batch)-n) {
			batch, err = nil, errMalformed
			return ""
		}
		field := batch[n:][:size]
		batch = batch[n+len(field):]
		return string(field)
	}
	tenant = next()
	for len(batch) > 0 {
		var l letter
		flags, note, noteErr := cutNote(next())
		if noteErr != nil {
			return "", nil, errMalformed
		}
		l.note = note
		l.JSON, l.Self, l.Close = strings.Contains(flags, flagJSON), strings.Contains(flags, flagSelf), strings.Contains(flags, flagClose)
		l.Topic, l.Conn, l.from = next(), next(), next()
		l.sent, _ = strconv.ParseInt(next(), 10, 64) // a close with no time closes no member
		l.Data = next()
		letters = append(letters, l)
	}
	return tenant, letters, err
}

// splitter cuts one node's batches into payloads.
type splitter struct {
	sealer *sealer
	serial uint64 // of the latest piece
}

func (s *splitter) split(batch []byte) (payloads []string) {
	pieces := slices.Collect(slices.Chunk(batch, pieceBytes))
	for i, data := range pieces {
		s.serial++
		header := pieceHeader{Serial: s.serial, Sent: time.Now().Unix(), First: i == 0, Last: i == len(pieces)-1}
		payloads = append(payloads, s.sealer.seal(piece{header, data}))
	}
	return payloads
}

// maxPieceAge bounds how long a recorded piece can be played to a node that has not seen it.
// It is far above any delay, and any difference between clocks that are kept in time.
const maxPieceAge = 5 * time.Minute

var (
	errReplayed = errors.New("a notification was sent again by someone else")
	errStale    = fmt.Errorf("a notification is over %v old; check the nodes' clocks", maxPieceAge)
)

// joiner puts other nodes' batches together again, and takes no piece twice.
type joiner struct {
	sealer *sealer
	latest map[string]pieceHeader // by sender

	sender string // of batch
	batch  []byte // nil outside one
}

// add returns the batch that a payload completes, or nil. A payload that it refuses changes nothing.
func (j *joiner) add(payload string) ([]byte, error) {
	if j.sealer.isOwn(payload) {
		return nil, nil
	}
	sender, p, err := j.sealer.open(payload)
	previous, known := j.latest[sender]
	switch {
	case err != nil:
		return nil, err
	case p.Serial <= previous.Serial:
		return nil, errReplayed
	case p.stale():
		return nil, errStale
	}
	if !known { // A node has a new name after each restart.
		maps.DeleteFunc(j.latest, func(_ string, h pieceHeader) bool { return h.stale() })
	}
	j.latest[sender] = p.pieceHeader

	switch {
	case p.First:
		j.sender, j.batch = sender, p.data
	case j.batch != nil && sender == j.sender && p.Serial == previous.Serial+1:
		j.batch = append(j.batch, p.data...)
	default:
		j.batch = nil
	}
	if !p.Last {
		return nil, nil
	}
	batch := j.batch
	j.batch = nil
	return batch, nil
}

func (h pieceHeader) stale() bool { return time.Since(time.Unix(h.Sent, 0)) > maxPieceAge }
