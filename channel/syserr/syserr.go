// Package syserr tells what a socket's or a pipe's error means, on every system. On Windows,
// the constants such as syscall.ECONNRESET are Go's own inventions, and match no real error.
package syserr

import (
	"errors"
	"slices"
	"syscall"
)

// IsReset reports whether the peer has reset a connection.
func IsReset(err error) bool { return isAny(err, reset) }

// IsRefused reports whether nothing listens at the address that was dialed.
func IsRefused(err error) bool { return isAny(err, refused) }

// IsAddrInUse reports whether another socket has the address.
func IsAddrInUse(err error) bool { return isAny(err, addrInUse) }

// IsBrokenPipe reports whether a write failed because its reader has gone.
func IsBrokenPipe(err error) bool { return isAny(err, brokenPipe) }

func isAny(err error, codes []syscall.Errno) bool {
	code, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(codes, code)
}
