package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	resyntax "regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

const (
	// maxRegexSteps bounds the compiled size of a stack's regexes together, since a
	// few bytes such as a{1000} make a thousand steps.
	maxRegexSteps = 250000
	// uninterrupted is the most text times steps that is matched in one go: a few
	// milliseconds at worst.
	uninterrupted = 1 << 18
	// stepBytes is the memory that a match takes for each step, or each of its cost.
	stepBytes = 64

	// What a regex adds to the weight of its stack.
	stepWeight     = 16    // for each byte and each step
	propertyWeight = 16384 // for a class such as \pL, which is hundreds of ranges
	foldWeight     = 8     // for each character of a range that ignores case
)

// Regex is a pattern whose matching a run's timeout can cut short.
type Regex struct {
	re    *regexp.Regexp
	steps int
}

// Regexes compiles those of one stack, and bounds them together.
type Regexes struct {
	Weight int64 // what they add to the stack's
	steps  int
}

// Compile returns a Regex, or a message for the pattern's author.
func (all *Regexes) Compile(pattern string) (*Regex, error) {
	tree, err := resyntax.Parse(pattern, resyntax.Perl)
	if err != nil {
		return nil, badRegex(err)
	}
	r := &Regex{steps: steps(tree)}
	if all.steps+r.steps > maxRegexSteps {
		return nil, errors.New("this stack's regexes are too large together: use fewer, or smaller repeat counts")
	}
	all.steps += r.steps
	all.Weight += ParseWeight(pattern) + stepWeight*int64(r.steps)
	r.re, err = regexp.Compile(pattern)
	if err != nil {
		return nil, badRegex(err)
	}
	return r, nil
}

func badRegex(err error) error {
	return fmt.Errorf("%.200s (the syntax is RE2)", strings.Replace(err.Error(), "error parsing regexp", "bad regex", 1))
}

// steps estimates the size of a pattern once compiled.
func steps(re *resyntax.Regexp) int {
	n := 1 + len(re.Rune)
	if re.Op == resyntax.OpCharClass {
		n = 1 + len(re.Rune)/16
	}
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	if re.Op == resyntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

// Matches reports whether the pattern occurs in text.
func (r *Regex) Matches(a *value.Arena, text []byte) bool {
	if work := len(text) * r.steps; work <= uninterrupted {
		a.Work(work)
		return r.re.Match(text)
	}
	return r.re.MatchReader(meter(a, text, r.steps))
}

// findCost returns the work for each character of a search that follows the groups. Many groups
// cost each step a copy of them all.
func (r *Regex) findCost() int { return r.steps * (1 + r.re.NumSubexp()/8) }

// find returns the bounds of the first match and of its groups, or nil.
func (r *Regex) find(a *value.Arena, text []byte) []int {
	cost := r.findCost()
	if work := len(text) * cost; work <= uninterrupted {
		a.Work(work)
		return r.re.FindSubmatchIndex(text)
	}
	return r.re.FindReaderSubmatchIndex(meter(a, text, cost))
}

func bindMatch(site *Site) (Func, *LiteralError) {
	r, err := site.Regexes.Compile(site.Literal)
	if err != nil {
		return nil, &LiteralError{0, err.Error()}
	}
	site.Decoder = &Decoder{Call: "&match", Input: 0, Fields: r.fields}
	return func(env *envelope.Envelope, args []value.Value) (value.Value, error) {
		a, text := &env.Arena, args[0].Bytes()
		bounds := r.find(a, text)
		if bounds == nil {
			return value.NewNull(), nil
		}
		return groupsOf(a, text, bounds), nil
	}, nil
}

// groupsOf returns a match and its groups. A group that took no part is "".
func groupsOf(a *value.Arena, text []byte, bounds []int) value.Value {
	groups := a.List(len(bounds) / 2)
	for pair := range slices.Chunk(bounds, 2) {
		groups = append(groups, a.Borrow(text[max(pair[0], 0):max(pair[1], 0)]))
	}
	return a.Array(groups)
}

// meteredText counts the work of a match as that reads on.
type meteredText struct {
	text  *bytes.Reader
	arena *value.Arena
	cost  int // of each character
}

func meter(a *value.Arena, text []byte, cost int) *meteredText {
	a.Reserve(cost * stepBytes) // which the match keeps while it waits for a turn
	return &meteredText{bytes.NewReader(text), a, cost}
}

func (m *meteredText) ReadRune() (rune, int, error) {
	m.arena.Work(m.cost)
	return m.text.ReadRune()
}

// StepsWeight returns what a pattern weighs besides its ParseWeight.
func StepsWeight(pattern string) int64 {
	tree, err := resyntax.Parse(pattern, resyntax.Perl)
	if err != nil {
		return 0
	}
	return stepWeight * int64(min(steps(tree), maxRegexSteps))
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	rangeEnd    = regexp.MustCompile(`-(?:\\x\{([[:xdigit:]]+)\}|([^\x00-\x7f])|\\[x0-7])`)
)

// ParseWeight estimates from its text what a pattern costs to parse, which the library does
// not bound.
func ParseWeight(pattern string) int64 {
	const lastFolded, lastOctal = 0x1e943, 0o777
	weight := stepWeight*int64(len(pattern)) + propertyWeight*int64(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	weight += int64(strings.Count(pattern, "[:")) * int64(len(pattern)) / 8 // each starts a search for ":]"
	if !strings.Contains(pattern, "(?") || !ignoresCase.MatchString(pattern) {
		return weight
	}
	for _, end := range rangeEnd.FindAllStringSubmatch(pattern, -1) {
		last, _ := strconv.ParseInt(end[1], 16, 64)
		if r, _ := utf8.DecodeRuneInString(end[2]); end[2] != "" {
			last = int64(r)
		}
		weight += foldWeight * min(max(last, lastOctal), lastFolded)
	}
	return weight
}
