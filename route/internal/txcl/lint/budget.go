package lint

import "github.com/txco/txco/route/internal/txcl/resolve"

const (
	// maxSteps bounds the work on one stack, since many checks compare a rule with all the others.
	// Past it, no further mistake is looked for.
	maxSteps = 1 << 21
	// itemsPerStep is how many paths, rules or bytes can be looked through in the time of one step.
	itemsPerStep = 16
)

func (l *stackLinter) spent() bool { return l.steps > maxSteps }

// spend counts a look through so many paths, rules or bytes.
func (l *stackLinter) spend(items int) { l.steps += items / itemsPerStep }

// spendOn counts a look through an expression, which may be nil.
func (l *stackLinter) spendOn(e *resolve.Expr) {
	if e != nil {
		l.spend(len(e.Text))
	}
}
