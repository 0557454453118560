//go:build !unix

package listener

import "net"

// disconnected is not needed on Windows, where every call reports a reset.
func disconnected(*net.TCPConn) bool { return false }
