package txcl

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
)

// BootStack is the operator's stack, which takes part in routing.
const BootStack = "_sys/boot"

// MaxStackName bounds the bytes of a stack's name.
const MaxStackName = 128

var (
	scopeFolder = regexp.MustCompile(`^(\d+)([ _-].*)?$`)
	stackName   = regexp.MustCompile(`^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*$`)
	ruleName    = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
)

// CheckStackName returns why name cannot name a stack, or nil.
func CheckStackName(name string) error {
	if len(name) > MaxStackName || !stackName.MatchString(name) {
		return fmt.Errorf("%q is not a stack name: use letters, digits, _ and -, in parts joined by /, up to %d bytes", name, MaxStackName)
	}
	if _, _, scoped := SplitPath(name); scoped {
		return fmt.Errorf("%q is not a stack name: a part of it is a scope's number", name)
	}
	if name != BootStack && strings.HasPrefix(name+"/", "_sys/") {
		return fmt.Errorf("%q is reserved: the only stack under _sys is %s", name, BootStack)
	}
	return nil
}

// SplitPath cuts a slash-separated path below OPS/ at its first scope folder.
func SplitPath(path string) (stack, rest string, ok bool) {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if scopeFolder.MatchString(part) && (i < len(parts)-1 || !IsRuleFile(part)) {
			return strings.Join(parts[:i], "/"), strings.Join(parts[i:], "/"), true
		}
	}
	return "", "", false
}

// IsRuleFile reports whether a file of this name holds a rule.
func IsRuleFile(name string) bool { return strings.HasSuffix(name, ".txcl") }

// Skipped reports whether a folder, given from its first scope folder on, is
// switched off by a leading "_".
func Skipped(folder string) bool { return strings.Contains(folder, "/_") }

// errIgnored marks a file that is not meant as a rule.
var errIgnored = errors.New("not a rule file")

// location is what a file's path says of its rules.
type location struct {
	inScope bool // or else directly in its stack's folder
	scope   int
	name    string // of a rule that has none of its own
}

var errNoScope = errors.New("a rule belongs in a numbered folder, such as 100/, or in a file that begins with SCOPE directly in its stack's folder")

// place reads a path within a stack.
func place(path string) (at location, err error) {
	parts := strings.Split(path, "/")
	folders := parts[:len(parts)-1]
	switch {
	case !IsRuleFile(path) || Skipped(strings.Join(folders, "/")):
		return at, errIgnored
	case strings.ContainsAny(parts[len(folders)], "\\\x00"):
		return at, fmt.Errorf("%q cannot name a file", parts[len(folders)])
	case len(folders) > 0 && !scopeFolder.MatchString(folders[0]):
		return at, errNoScope
	}
	for i, folder := range folders {
		if folder == "" || folder == "." || folder == ".." || strings.ContainsAny(folder, "\\\x00") {
			return at, fmt.Errorf("%q cannot name a folder", folder)
		}
		if m := scopeFolder.FindStringSubmatch(folder); m != nil {
			at.scope, err = strconv.Atoi(m[1])
			if err != nil || at.scope >= math.MaxInt32 {
				return at, fmt.Errorf("scope numbers must be below %d", math.MaxInt32)
			}
			at.inScope, at.name = true, strings.TrimSuffix(strings.Join(parts[i+1:], "_"), ".txcl")
		}
	}
	return at, nil
}

// suits returns why a file cannot lie where it does, or nil.
func (at location) suits(file *syntax.File) error {
	switch {
	case !at.inScope && file.Errors != nil && syntax.IsStackFile(file.Text):
		return nil // a mistake may have hidden its SCOPE, and says more
	case !at.inScope && !file.Scoped && slices.ContainsFunc(file.Decls, isRule):
		return errNoScope
	case at.inScope && file.Scoped:
		return errors.New("a file that begins with SCOPE lies directly in its stack's folder: move it up, or leave out SCOPE")
	case at.inScope && startsNameless(file) && !ruleName.MatchString(at.name):
		return fmt.Errorf("%q is not a rule name: rename the file with 1 to 64 letters, digits, _ and -", at.name)
	}
	return nil
}

// startsNameless reports whether a file's first rule has no heading.
func startsNameless(file *syntax.File) bool {
	first := slices.IndexFunc(file.Decls, isRule)
	return first >= 0 && file.Decls[first].(*syntax.Rule).Name == nil
}

func isRule(decl syntax.Node) bool {
	_, is := decl.(*syntax.Rule)
	return is
}

// Parent returns the stack that name falls back to, or "". A part that starts
// with "_" is never dropped.
func Parent(name string) string {
	if i := strings.LastIndexByte(name, '/'); i > 0 && !strings.HasPrefix(name[i+1:], "_") && name != BootStack {
		return name[:i]
	}
	return ""
}
