package cmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const twinsHelp = `
Every flag can be set in the environment: --data-dir is TXCO_DATA_DIR. The flag wins.
Those of txco ahp begin TXCO_AHP_, except for --data-dir and the log flags.
`

// twinPrefix is the annotation for what a flag's twin has between TXCO_ and its name.
const twinPrefix = "twin-prefix"

// twin returns the name of the environment variable that stands in for f.
func twin(f *pflag.Flag) string {
	return "TXCO_" + strings.Join(f.Annotations[twinPrefix], "") + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func hasTwin(f *pflag.Flag) bool { return f.Name != "help" && f.Name != "version" }

// prefixTwins puts prefix in the twins of the flags defined so far.
func prefixTwins(flags *pflag.FlagSet, prefix string) {
	flags.VisitAll(func(f *pflag.Flag) {
		_ = flags.SetAnnotation(f.Name, twinPrefix, []string{prefix}) // fails only for an unknown flag
	})
}

// settleFlags fills in the flags that were not given from their twins, and
// refuses negative numbers, which no flag has a use for.
func settleFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if err != nil || !hasTwin(f) {
			return
		}
		source := "--" + f.Name
		if text := os.Getenv(twin(f)); text != "" && !f.Changed {
			source = twin(f)
			if cause := f.Value.Set(text); cause != nil {
				err = valueError(source, f, text, cause)
				return
			}
			f.Changed = true
		}
		if text := f.Value.String(); numberForms[f.Value.Type()] != "" && strings.HasPrefix(text, "-") {
			err = usagef("%s: %s is negative; give 0 or more", source, text)
		}
	})
	return err
}

// numberForms describes the numeric flag types, whose own errors speak of Go.
var numberForms = map[string]string{
	"int":      "a whole number",
	"int64":    "a whole number",
	"duration": "a duration with a unit, such as 500ms, 30s or 1h",
}

func valueError(source string, f *pflag.Flag, text string, cause error) error {
	if f.Value.Type() == "bool" {
		return usagef("%s: %q is not true or false", source, text)
	}
	if form := numberForms[f.Value.Type()]; form != "" {
		return usagef("%s: %q is not %s", source, text, form)
	}
	return usagef("%s: %w", source, cause)
}

// flagError rewords an error from parsing the command line.
func flagError(err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return valueError("--"+bad.GetFlag().Name, bad.GetFlag(), bad.GetValue(), bad.Unwrap())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if short := unknown.GetSpecifiedShortnames(); short != "" && '0' <= short[0] && short[0] <= '9' {
			return usagef("-%s reads as a flag; put the flags first, then --, then the arguments", short)
		}
	}
	return usageError{err}
}

// parsedValue is a flag whose text a function turns into a T.
type parsedValue[T any] struct {
	into  *T
	parse func(string) (T, error)
	text  string
}

// parsedVar defines a flag that parse reads into *into. An empty default
// leaves *into as it is.
func parsedVar[T any](flags *pflag.FlagSet, into *T, parse func(string) (T, error), name, value, usage string) {
	v := &parsedValue[T]{into: into, parse: parse}
	if value != "" {
		if err := v.Set(value); err != nil {
			panic(err)
		}
	}
	flags.Var(v, name, usage)
}

func (v *parsedValue[T]) Set(text string) (err error) {
	v.text = text
	*v.into, err = v.parse(text)
	return err
}

func (v *parsedValue[T]) String() string { return v.text }
func (v *parsedValue[T]) Type() string   { return "value" }

// oneOf returns a parser that takes one of choices, in any letter case.
func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
}
