package txcl

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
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

// place returns the scope and name of the rule at a path within a stack.
func place(path string) (scope int, name string, err error) {
	parts := strings.Split(path, "/")
	folders := parts[:len(parts)-1]
	if !IsRuleFile(path) || Skipped(strings.Join(folders, "/")) {
		return 0, "", errIgnored
	}
	if len(folders) == 0 || !scopeFolder.MatchString(folders[0]) {
		return 0, "", errors.New("a rule belongs in a numbered folder, such as 100/")
	}
	for i, folder := range folders {
		if folder == "" || folder == "." || folder == ".." || strings.ContainsAny(folder, "\\\x00") {
			return 0, "", fmt.Errorf("%q cannot name a folder", folder)
		}
		if m := scopeFolder.FindStringSubmatch(folder); m != nil {
			if scope, err = strconv.Atoi(m[1]); err != nil || scope >= math.MaxInt32 {
				return 0, "", fmt.Errorf("scope numbers must be below %d", math.MaxInt32)
			}
			name = strings.TrimSuffix(strings.Join(parts[i+1:], "_"), ".txcl")
		}
	}
	if !ruleName.MatchString(name) {
		return 0, "", fmt.Errorf("%q is not a rule name: rename the file with 1 to 64 letters, digits, _ and -", name)
	}
	return scope, name, nil
}

// ParseJump reads a jump's target: "300", or "stack/300". The stack is "" in
// the first form.
func ParseJump(target string) (stack string, scope int, ok bool) {
	digits := target
	if i := strings.LastIndexByte(target, '/'); i > 0 {
		stack, digits = target[:i], target[i+1:]
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	return stack, int(n), err == nil || errors.Is(err, strconv.ErrRange)
}

// Parent returns the stack that name falls back to, or "". A part that starts
// with "_" is never dropped.
func Parent(name string) string {
	if i := strings.LastIndexByte(name, '/'); i > 0 && !strings.HasPrefix(name[i+1:], "_") && name != BootStack {
		return name[:i]
	}
	return ""
}
