package txcl

import (
	"math"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// A stack's weight is the bytes of its files, and more for whatever is costly to compile.
// Compiling takes up to about ten bytes of memory, and 50 ns, for each unit.
const (
	fileWeight  = 128
	tokenWeight = 24
)

func (f File) weight() int64 { return int64(fileWeight + len(f.Text)) }

// Weigh returns what Compile would give as Stack.Bytes, at a fraction of the cost. It stops
// at the file that takes the weight over limit, and then names that too. All the bytes are
// counted first, so that the more a push has, the less of it is parsed before it is refused.
func Weigh(files []File, limit int64, options Options) (weight int64, culprit string) {
	weight, culprit, hasDefs := WeighText(files, limit, options)
	if culprit != "" {
		return weight, culprit
	}
	if hasDefs { // what a call weighs shows only once the constants have been worked out
		b := newBuilder("", options)
		b.build(files)
		weight = b.stack.Bytes
	}
	if weight > limit {
		return weight, files[len(files)-1].Path
	}
	return weight, ""
}

// WeighText is the part of Weigh that compiles nothing. It leaves out what calls of the stack's own functions weigh.
func WeighText(files []File, limit int64, options Options) (weight int64, culprit string, hasDefs bool) {
	for _, file := range files {
		weight += file.weight()
		if weight > limit {
			return weight, file.Path, false
		}
	}
	for _, file := range files {
		if options.pause() != nil {
			break
		}
		if _, err := place(file.Path); err != nil {
			continue
		}
		w, known := options.Memo.get(file)
		if !known {
			w = weighRules(file, limit-weight)
		}
		weight, hasDefs = weight+w.weight, hasDefs || w.hasDefs
		if weight > limit { // and so the tree may have been cut short
			return weight, file.Path, false
		}
		if !known {
			options.Memo.put(file, w)
		}
	}
	return weight, "", hasDefs
}

func weighTree(tree *syntax.File, lowered *resolve.File) int64 {
	return tokenWeight*int64(tree.Tokens) + fileWeight*int64(max(len(lowered.Rules)+len(lowered.Sinks)+len(lowered.Defs)-1, 0))
}

func weighRules(file File, limit int64) weighed {
	src, _ := file.Source() // Compile reports what is wrong
	tree := syntax.ParseUpTo(src, int(min(limit/tokenWeight, math.MaxInt32)))
	lowered := resolve.Lower(tree)
	weight := weighTree(tree, lowered)
	for _, pattern := range lowered.Patterns {
		weight += builtin.ParseWeight(pattern.Value.Text())
	}
	for _, pattern := range lowered.Patterns {
		if weight > limit {
			break
		}
		weight += builtin.StepsWeight(pattern.Value.Text())
	}
	return weighed{tree, weight, len(lowered.Defs) > 0}
}
