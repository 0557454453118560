//go:build !unix

package ending

import "net"

// isConnected need not ask on Windows, where every call reports a reset.
func isConnected(net.Conn) (connected, sure bool) { return true, true }
