//go:build !linux && !darwin

package transport

import "net"

// KeepQueueShort does nothing on this system.
func KeepQueueShort(net.Conn, int) {}

// Failure cannot tell on this system.
func Failure(net.Conn) error { return nil }
