package trace

import (
	"bytes"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

const (
	// These bound the Decodings of one rule in one scope, and of a Run.
	maxRuleDecodings = 64
	maxDecodings     = 256
	// maxDecodedBytes bounds what a Run's Decodings hold. A field counts as fieldBytes, and its name and value.
	maxDecodedBytes = 256 << 10
	fieldBytes      = 48
	// minLocated is the shortest copy that is taken for the part of the message that it equals.
	minLocated = 8
)

// Decoding is one call of a function that takes bytes apart.
type Decoding struct {
	*builtin.Decoder
	// Conceal fills in Fields. Their offsets are in Data if there is any, and otherwise in the Run's Message.
	Fields []builtin.Field
	Data   []byte

	input value.Value
}

// Decoding records that a rule is about to take input apart.
func (t *Run) Decoding(rule *txcl.Rule, decoder *builtin.Decoder, input value.Value) {
	made := t.madeBy(rule)
	if t.decodings >= maxDecodings || len(made.Decoded) >= maxRuleDecodings {
		made.DecodedTruncated = true
		return
	}
	made.Decoded = append(made.Decoded, Decoding{Decoder: decoder, input: input})
	t.decodings++
}

// fieldFinder takes the inputs of a run's Decodings apart again, now that it is known what to conceal.
type fieldFinder struct {
	run  *Run
	env  *envelope.Envelope
	mask value.Mask
	room int // what is left of maxDecodedBytes
}

// show leaves a rule only the Decodings that may be shown, with their Fields.
func (f *fieldFinder) show(r *Rule) {
	calls := r.Decoded
	r.Decoded = nil
	if f.run.Hidden || f.run.showsNothing() {
		return
	}
	for _, d := range calls {
		input, source := d.input.Bytes(), f.run.Message
		offset := locate(d.input, messageOf(f.env))
		if offset < 0 && f.mayBeSecret(input) {
			continue
		}
		if offset < 0 {
			f.room -= min(len(input), MaxBytes)
			offset, source = 0, masked(f.mask, input)
			d.Data = source.Data
		}
		if f.room < 0 {
			r.DecodedTruncated = true
			return
		}
		if !f.addFields(&d, source, offset) {
			r.DecodedTruncated = true
		}
		r.Decoded = append(r.Decoded, d)
	}
}

// locate returns where input lies in the message, or -1.
func locate(input value.Value, message []byte) int {
	if offset := input.OffsetIn(message); offset >= 0 || input.Len() < minLocated {
		return offset
	}
	if first := bytes.Index(message, input.Bytes()); first == bytes.LastIndex(message, input.Bytes()) {
		return first
	}
	return -1
}

// mayBeSecret reports whether an input that is no part of the message may have been made from what
// is redacted, or is a part of a key.
func (f *fieldFinder) mayBeSecret(input []byte) bool {
	holdsInput := func(text string) bool { return strings.Contains(text, string(input)) }
	return len(f.run.hints.All()) > 0 || f.run.shortened || slices.ContainsFunc(f.run.texts, holdsInput)
}

// addFields finds the fields of an input that lies at an offset in source, and reports whether all fit.
func (f *fieldFinder) addFields(d *Decoding, source Bytes, offset int) bool {
	for field := range d.Decoder.Fields(&f.env.Arena, d.input.Bytes()) {
		field.Start, field.End = field.Start+offset, field.End+offset
		if field.End > len(source.Data) {
			return false
		}
		field.Value = binaryAsHex(f.mask.Apply(fit(field.Value)))
		if source.Masked() && slices.Contains(source.covered[field.Start:field.End], 1) {
			field.Value = value.NewString(value.Redacted)
		}
		f.room -= fieldBytes + len(field.Name) + field.Value.Size()
		if f.room < 0 {
			return false
		}
		d.Fields = append(d.Fields, field)
	}
	return true
}
