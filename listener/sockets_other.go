//go:build !unix

package listener

import "net"

// disconnected is not needed on Windows, where every call reports a reset.
func disconnected(*net.TCPConn) bool { return false }

// full cannot be told here, so a sender waits its longest for a client that has stopped reading.
func full(transport) bool { return false }
