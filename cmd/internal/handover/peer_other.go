//go:build !linux

package handover

import "net"

// checkPeer has nothing to do where all processes count pids alike.
func checkPeer(*net.UnixConn, int) error { return nil }
