//go:build !linux && !darwin

package transport

import "net"

// KeepQueueShort does nothing on this system.
func KeepQueueShort(net.Conn, int) {}
