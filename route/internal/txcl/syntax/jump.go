package syntax

import (
	"errors"
	"strconv"
	"strings"
)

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
