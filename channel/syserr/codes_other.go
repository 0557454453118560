//go:build !windows

package syserr

import "syscall"

var (
	reset      = []syscall.Errno{syscall.ECONNRESET}
	refused    = []syscall.Errno{syscall.ECONNREFUSED}
	addrInUse  = []syscall.Errno{syscall.EADDRINUSE}
	brokenPipe = []syscall.Errno{syscall.EPIPE}
)
