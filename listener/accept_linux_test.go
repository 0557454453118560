package listener

import (
	"net"
	"syscall"
	"testing"
	"time"
)

// The limit is the whole process's, so this test must not be parallel.
func TestAcceptSurvivesRunningOutOfDescriptors(t *testing.T) {
	n := start(t, setup{})
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	restore := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
	defer restore()

	// Control runs once the client has its descriptor, and before it connects.
	c := n.dialWith(&net.Dialer{Control: func(string, string, syscall.RawConn) error {
		return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})
	}})
	n.awaitLog("cannot accept", 0)
	<-time.After(50 * time.Millisecond) // for several more failures
	restore()

	c.expect("hello\n")
	if w := n.warnings(); len(w) != 1 {
		t.Errorf("logged %v", w)
	}
}
