package resolve

import "github.com/txco/txco/route/internal/txcl/syntax"

// MaxFindings bounds the errors, and apart from them the warnings, of one rule.
const MaxFindings = 20

// Findings gathers what the stages find wrong with a rule.
type Findings struct {
	Errors, Warnings []syntax.Error
}

// Errorf adds an error, which refuses the push.
func (f *Findings) Errorf(pos syntax.Pos, format string, args ...any) {
	if len(f.Errors) < MaxFindings {
		f.Errors = append(f.Errors, syntax.Errorf(pos, format, args...))
	}
}

// Warnf adds a warning, unless it repeats the last.
func (f *Findings) Warnf(pos syntax.Pos, format string, args ...any) {
	if f.Full() {
		return
	}
	warning := syntax.Errorf(pos, format, args...)
	if len(f.Warnings) == 0 || f.Warnings[len(f.Warnings)-1] != warning {
		f.Warnings = append(f.Warnings, warning)
	}
}

// Full reports whether further warnings are dropped.
func (f *Findings) Full() bool { return len(f.Warnings) >= MaxFindings }
