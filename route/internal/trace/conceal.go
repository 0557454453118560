package trace

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// A path that a rule names in redact or omit is concealed in the whole trace of
// any run that visits its stack, whether or not that rule fires. What was found
// there is also blotted out of any copy, and the line is left out unless it is
// certain which part of it is meant.

const (
	maxShownBytes = 4 << 10 // of one value or line
	maxTexts      = 256     // to blot out; with more, no value is shown
)

var (
	jsonPath  = envelope.At("client.json")
	textPath  = envelope.At("client.text")
	argsPath  = envelope.At("client.args")
	linePaths = []value.Path{envelope.At("client.body"), envelope.At("client.bytes"), textPath, argsPath}
	tokenPath = envelope.At("ahp.token") // always redacted
)

func (t *Run) heed(stack *txcl.Stack) {
	if !slices.Contains(t.stacks, stack) {
		t.stacks = append(t.stacks, stack)
		t.hints.Join(stack.Hints)
	}
}

// collect notes what read finds at the hinted paths.
func (t *Run) collect(read func(value.Path) value.Value) {
	for _, path := range t.hints.All() {
		t.note(read(path))
	}
	for _, path := range t.hints.Keys {
		t.noteKey(read(path))
	}
}

// noteHiddenOptions notes what a rule has given its op that no trace may show.
func (t *Run) noteHiddenOptions(f *txcl.Frame) {
	if f.Rule.Op == nil {
		return
	}
	for _, option := range f.Rule.Op.Options {
		if option.Hidden {
			t.noteKey(f.Option(option.Name))
		}
	}
}

// noteKey notes a key, and the spellings that it may have been decoded from, or may be decoded to.
func (t *Run) noteKey(v value.Value) {
	const longestKey = 1 << 10 // with what is stored beside it
	t.note(v)
	if v.IsString() && v.Len() <= longestKey {
		digits := hex.EncodeToString(v.Bytes())
		for _, spelling := range []string{digits, strings.ToUpper(digits), base64.StdEncoding.EncodeToString(v.Bytes())} {
			t.note(value.NewString(spelling))
		}
	}
	if v.IsString() && v.Len() <= maxShownBytes {
		for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.StdEncoding.DecodeString} {
			if decoded, err := decode(v.Text()); err == nil {
				t.note(value.NewString(string(decoded)))
			}
		}
	}
}

func (t *Run) note(v value.Value) {
	for item := range v.Items() {
		t.note(item)
	}
	for _, m := range v.Members() {
		t.note(m.Value)
		t.note(value.NewString(m.Key))
	}
	// No more of a text than this is ever shown.
	if (v.IsNumber() || v.Kind() == value.String) && len(t.texts) <= maxTexts {
		text := v.Text()
		t.shortened = t.shortened || len(text) > maxShownBytes
		if s := text[:min(len(text), maxShownBytes)]; !slices.Contains(t.texts, s) {
			t.texts = append(t.texts, s)
		}
	}
}

// Reveals reports whether text holds a copy of what read finds at a path that hints redact or omit.
func Reveals(text string, hints *txcl.Hints, read func(value.Path) value.Value) bool {
	var t Run
	for _, path := range hints.All() {
		t.note(read(path))
	}
	return t.showsNothing() || value.Heap.Mask(t.texts).Text(text) != text
}

// showsNothing reports whether there may be more to blot out than is known.
func (t *Run) showsNothing() bool { return t.blind || len(t.texts) > maxTexts }

// Conceal ends the record, and leaves in it only what may be shown.
func (t *Run) Conceal(env *envelope.Envelope, stack *txcl.Stack, replied bool) {
	t.heed(stack)
	if env.Query(tokenPath).Exists() {
		t.hints.Redact = append(t.hints.Redact, tokenPath)
	}
	hinted := t.hints.All()
	message := messageOf(env)
	t.Line, t.HasLine = string(message[:min(len(message), MaxBytes)]), len(message) > 0 || env.Phase == envelope.PhaseMessage
	t.collect(env.Query)
	var parsed, reply value.Value
	if t.HasLine && len(hinted) > 0 {
		parsed = env.Query(jsonPath)
	}
	if env.Framing != nil && slices.ContainsFunc(hinted, coversLine) {
		t.note(env.Query(textPath))
		t.note(env.Query(argsPath))
	}
	if replied {
		reply = env.Shared()
	}
	if t.Refusal != "" {
		reply = value.Heap.Without(reply, value.Path{envelope.Reserved})
	}
	hides := len(hinted) > 0 || t.hints.Keyed
	t.blind = t.blind && hides
	if t.HasLine && len(hinted) > 0 {
		t.concealLine(env, parsed, hinted)
	}
	mask := env.Arena.Mask(t.texts)
	if t.HasLine && len(hinted) == 0 { // it may still hold a key
		t.Line, t.Hidden = mask.Text(t.Line), t.showsNothing()
		t.Message = masked(mask, message)
	}
	t.Hidden = t.Hidden || t.Message.Hidden || t.shortened && len(message) > maxShownBytes
	if t.Hidden {
		t.Line, t.Message = "", hidden(message)
	}
	t.Sent, t.Written = t.showReply(mask, hinted), nil
	if IsBinary(t.Line) {
		t.LineHex = shorten(fmt.Sprintf("% x", t.Line))
	}
	t.Line = shorten(t.Line)
	t.Reply = t.show(mask, reply)
	for i, text := range t.Notices {
		t.Notices[i] = mask.Text(text)
	}
	fields := fieldFinder{t, env, mask, maxDecodedBytes}
	for _, scope := range t.Scopes {
		for i := range scope.Rules {
			r := &scope.Rules[i]
			r.Wrote, r.Err = t.show(mask, r.Wrote), mask.Text(r.Err)
			r.Miss.Test = mask.Text(r.Miss.Test)
			if r.Miss.Reads(tokenPath) { // it may name the right token
				r.Miss.Test = "a test of " + envelope.FormatPath(tokenPath)
			}
			if hides { // what a test found may be a part of what is hidden, or made from it
				r.Miss.Found = nil
			}
			for j := range r.Miss.Found {
				r.Miss.Found[j].Value = binaryAsHex(fit(r.Miss.Found[j].Value))
			}
			fields.show(r)
			for j := range r.Calls {
				showCall(&r.Calls[j], hides)
			}
		}
	}
}

// showCall shows no value of a run that hides any, since an argument may be a part of that, or made from it.
func showCall(call *txcl.Call, hides bool) {
	show := func(v value.Value) value.Value {
		if hides && v.Exists() {
			return value.NewString(value.Redacted)
		}
		return binaryAsHex(fit(v))
	}
	call.Result = show(call.Result)
	for i, arg := range call.Args {
		call.Args[i] = show(arg)
	}
}

// coversLine reports whether a hinted path means all of the client's message.
func coversLine(path value.Path) bool {
	return slices.ContainsFunc(linePaths, func(p value.Path) bool { return p.HasPrefix(path) })
}

func (t *Run) concealLine(env *envelope.Envelope, parsed value.Value, hinted []value.Path) {
	line := strings.TrimRight(t.Line, "\r\n")
	t.Hidden = !parsed.Exists() || parsed.Size() > maxShownBytes || t.showsNothing()
	for _, path := range hinted {
		if coversLine(path) {
			t.note(parsed)
			for word := range strings.FieldsSeq(line) {
				t.note(value.NewString(word))
			}
		}
		t.note(parsed.At(path[len(path)-1:])) // a field tends to keep its name as it is copied
		t.Hidden = t.Hidden || len(path) <= len(jsonPath) || !path.HasPrefix(jsonPath)
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(t.Line[:min(len(t.Line), maxShownBytes)]))
	t.Line = ""
	if !t.Hidden {
		shown := t.cover(value.Heap.With(value.Value{}, jsonPath, parsed)).At(jsonPath)
		mask := value.Heap.Mask(t.texts)
		t.Line, t.Message = mask.Apply(shown).Text(), maskedJSONLine(mask, env, hinted)
	}
	t.note(value.NewString(line))
	t.note(value.NewString(encoded))
}

// cover applies the hints to a value that is shaped like the envelope.
func (t *Run) cover(v value.Value) value.Value {
	for _, path := range t.hints.Redact {
		if v.At(path).Exists() {
			v = value.Heap.With(v, path, value.NewString(value.Redacted))
		}
	}
	for _, path := range t.hints.Omit {
		v = value.Heap.Without(v, path)
	}
	return v
}

// show returns a value that is shaped like the envelope as a trace has it, with
// @tcp.res.write decoded.
func (t *Run) show(mask value.Mask, v value.Value) value.Value {
	if !v.Exists() {
		return v
	}
	members := slices.Clone(v.Members())
	members = members[:min(len(members), maxTexts)]
	for i := range members {
		members[i].Value = fit(members[i].Value)
		if t.showsNothing() {
			members[i].Value = value.NewString(value.Redacted)
		}
	}
	v = value.NewObject(members...)
	if write := v.At(envelope.Write.Path); write.Kind() == value.String {
		if decoded, err := base64.StdEncoding.DecodeString(write.Text()); err == nil {
			v = value.Heap.With(v, envelope.Write.Path, value.NewString(string(decoded)))
		}
	}
	return binaryAsHex(mask.Apply(t.cover(v)))
}

// IsBinary reports whether bytes are better shown in hex than as text.
func IsBinary(s string) bool {
	return !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return r < '\t' })
}

// binaryAsHex replaces each binary string by the text of its literal, such as x"78 0d".
func binaryAsHex(v value.Value) value.Value {
	switch v.Kind() {
	case value.String:
		if IsBinary(v.Text()) {
			return value.NewString(fmt.Sprintf(`x"% x"`, v.Bytes()))
		}
	case value.Array:
		var items []value.Value
		for item := range v.Items() {
			items = append(items, binaryAsHex(item))
		}
		return value.NewArray(items...)
	case value.Object:
		members := slices.Clone(v.Members())
		for i := range members {
			members[i].Value = binaryAsHex(members[i].Value)
		}
		return value.NewObject(members...)
	}
	return v
}

func fit(v value.Value) value.Value {
	if v.Size() > maxShownBytes {
		return value.NewString(fmt.Sprintf("[%s of about %d bytes]", v.Kind(), v.Size()))
	}
	return v
}

func shorten(s string) string {
	if len(s) > maxShownBytes {
		return s[:maxShownBytes] + "…"
	}
	return s
}
