//go:build !linux && !darwin

package transport

import "net"

func keepQueueShort(net.Conn) {}
