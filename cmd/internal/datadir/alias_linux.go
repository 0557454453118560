package datadir

import (
	"fmt"
	"os"
)

// alias returns a short name for dir that no other user can redirect.
func alias(dir string) (short string, release func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d", f.Fd()), func() { _ = f.Close() }, nil
}
