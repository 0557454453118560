package topics

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/txco/txco/route/processor"
)

// A batch is a tenant's slug and then its messages: for each, flags, topic, connection,
// sender, time and data. Every field comes after its length, as a varint.
//
// A notification holds under 8000 bytes of text, so a batch goes in pieces, each
// "NODE SERIAL PLACE BASE64". Those of one transaction arrive together and in order. The
// serial keeps PostgreSQL from taking two pieces for repeats.

const (
	pieceBytes = 5880 // before base64
	// maxBatchBytes is far above any batch, and bounds what a stranger's notifications can take.
	maxBatchBytes = 1 << 30
)

// The places of a piece in its batch.
const (
	onlyPiece   = "1"
	firstPiece  = "<"
	middlePiece = "-"
	lastPiece   = ">"
)

// The flags of a message.
const (
	flagJSON  = "j"
	flagSelf  = "s"
	flagClose = "c"
)

// letter is a message as it has come from another node.
type letter struct {
	processor.Message
	origin
}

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
		add(flag(p.JSON, flagJSON)+flag(p.Self, flagSelf)+flag(p.Close, flagClose), p.Topic, p.Conn, p.from, strconv.FormatInt(p.sent, 10), p.Data)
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
		flags := next()
		l.JSON, l.Self, l.Close = strings.Contains(flags, flagJSON), strings.Contains(flags, flagSelf), strings.Contains(flags, flagClose)
		l.Topic, l.Conn, l.from = next(), next(), next()
		l.sent, _ = strconv.ParseInt(next(), 10, 64) // a close with no time closes no member
		l.Data = next()
		letters = append(letters, l)
	}
	return tenant, letters, err
}

// split cuts a batch into payloads, which it numbers from serial on.
func split(node string, serial int, batch []byte) (payloads []string) {
	pieces := slices.Collect(slices.Chunk(batch, pieceBytes))
	for i, piece := range pieces {
		place := middlePiece
		switch {
		case len(pieces) == 1:
			place = onlyPiece
		case i == 0:
			place = firstPiece
		case i == len(pieces)-1:
			place = lastPiece
		}
		payloads = append(payloads, fmt.Sprintf("%s %d %s %s", node, serial+i, place, base64.StdEncoding.EncodeToString(piece)))
	}
	return payloads
}

// joiner puts batches together again.
type joiner struct {
	node  string // whose own batches are passed over
	batch []byte // nil outside one
}

// add returns the batch that a payload completes, or nil.
func (j *joiner) add(payload string) []byte {
	parts := strings.SplitN(payload, " ", 4)
	if len(parts) < 4 || parts[0] == j.node {
		return nil
	}
	place, text := parts[2], parts[3]
	if place == onlyPiece || place == firstPiece {
		j.batch = []byte{}
	}
	if j.batch == nil {
		return nil
	}
	batch, err := base64.StdEncoding.AppendDecode(j.batch, []byte(text))
	j.batch = nil
	switch {
	case err != nil || len(batch) > maxBatchBytes:
	case place == onlyPiece || place == lastPiece:
		return batch
	default:
		j.batch = batch
	}
	return nil
}
