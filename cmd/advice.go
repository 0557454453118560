package cmd

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/txco/txco/channel/syserr"
)

// advice returns the fix for a failure that ends in the system's bare words, or "".
// One that goes on after them has named its own.
func advice(err error) string {
	endsIn := func(cause error) bool { return strings.HasSuffix(err.Error(), cause.Error()) }
	if bind, ok := errors.AsType[*net.OpError](err); ok && bind.Op == "listen" && strings.HasPrefix(bind.Net, "tcp") && endsIn(bind) {
		return bindAdvice(bind)
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok && endsIn(file) {
		return fileAdvice(file)
	}
	return ""
}

func bindAdvice(err *net.OpError) string {
	const flag = "; a listener's is set by --tcp-listen-addrs"
	switch {
	case syserr.IsAddrInUse(err):
		return "stop what holds that port, or choose another" + flag
	case errors.Is(err, fs.ErrPermission):
		return "a port below 1024 needs root or CAP_NET_BIND_SERVICE, or choose a higher one" + flag
	}
	return "choose a free port on an address that this machine has" + flag
}

func fileAdvice(err *fs.PathError) string {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "give this user access to it, or run this as its owner"
	case !errors.Is(err, fs.ErrNotExist):
		return ""
	}
	if dir, failed := os.Getwd(); failed == nil && !filepath.IsAbs(err.Path) {
		return "create it, or correct the path, which is relative to " + dir
	}
	return "create it, or correct the path"
}
