package txcl

import (
	"math"
	"regexp"
	resyntax "regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// A stack's weight is the bytes of its files, and more for whatever is costly to compile.
// Compiling takes up to about ten bytes of memory, and 50 ns, for each unit.
const (
	fileWeight     = 128
	tokenWeight    = 24
	stepWeight     = 16    // for each byte and each step of a regex
	propertyWeight = 16384 // for a class such as \pL, which is hundreds of ranges
	foldWeight     = 8     // for each character of a range that ignores case
)

func (f File) weight() int64 { return int64(fileWeight + len(f.Text)) }

// Weigh returns what Compile would give as Stack.Bytes, at a fraction of the cost. It stops
// at the file that takes the weight over limit, and then names that too. All the bytes are
// counted first, so that the more a push has, the less of it is parsed before it is refused.
func Weigh(files []File, limit int64, options Options) (weight int64, culprit string) {
	for _, file := range files {
		weight += file.weight()
		if weight > limit {
			return weight, file.Path
		}
	}
	for _, file := range files {
		if options.pause() != nil {
			break
		}
		if _, err := place(file.Path); err == nil {
			weight += weighRules(file, limit-weight)
		}
		if weight > limit {
			return weight, file.Path
		}
	}
	return weight, ""
}

func weighTree(tree *syntax.File) int64 {
	return tokenWeight*int64(tree.Tokens) + fileWeight*int64(max(len(tree.Rules)-1, 0))
}

func weighRules(file File, limit int64) int64 {
	src, _ := file.Source() // Compile reports what is wrong
	tree := syntax.ParseUpTo(src, int(min(limit/tokenWeight, math.MaxInt32)))
	weight := weighTree(tree)
	for _, pattern := range tree.Patterns {
		weight += parseWeight(pattern.Value.Text())
	}
	for _, pattern := range tree.Patterns {
		if weight > limit {
			break
		}
		if parsed, err := resyntax.Parse(pattern.Value.Text(), resyntax.Perl); err == nil {
			weight += stepWeight * int64(min(steps(parsed), maxRegexSteps))
		}
	}
	return weight
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	rangeEnd    = regexp.MustCompile(`-(?:\\x\{([[:xdigit:]]+)\}|([^\x00-\x7f])|\\[x0-7])`)
)

// parseWeight estimates from its text what a pattern costs to parse, which the library does
// not bound.
func parseWeight(pattern string) int64 {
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
