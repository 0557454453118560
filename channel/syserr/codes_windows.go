package syserr

import (
	"syscall"

	"golang.org/x/sys/windows"
)

var (
	reset      = []syscall.Errno{windows.WSAECONNRESET, windows.WSAECONNABORTED, windows.ERROR_NETNAME_DELETED}
	refused    = []syscall.Errno{windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED}
	addrInUse  = []syscall.Errno{windows.WSAEADDRINUSE}
	brokenPipe = []syscall.Errno{windows.ERROR_BROKEN_PIPE, windows.ERROR_NO_DATA, windows.WSAESHUTDOWN}
)
