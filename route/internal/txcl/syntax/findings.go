package syntax

import "fmt"

// Error is a mistake at a place in a rule.
type Error struct {
	Pos
	Message string
}

// MaxFindings bounds the errors, and apart from them the warnings, of one rule.
const MaxFindings = 20

// Findings gathers what the stages find wrong with a rule.
type Findings struct {
	Errors, Warnings []Error
}

// Errorf adds an error, which refuses the push.
func (f *Findings) Errorf(pos Pos, format string, args ...any) {
	if len(f.Errors) < MaxFindings {
		f.Errors = append(f.Errors, Error{pos, fmt.Sprintf(format, args...)})
	}
}

// Warnf adds a warning, unless it repeats the last.
func (f *Findings) Warnf(pos Pos, format string, args ...any) {
	if f.Full() {
		return
	}
	warning := Error{pos, fmt.Sprintf(format, args...)}
	if len(f.Warnings) == 0 || f.Warnings[len(f.Warnings)-1] != warning {
		f.Warnings = append(f.Warnings, warning)
	}
}

// Full reports whether further warnings are dropped.
func (f *Findings) Full() bool { return len(f.Warnings) >= MaxFindings }
