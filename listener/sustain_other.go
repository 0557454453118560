//go:build !linux

package listener

import "net"

func delivered(*net.TCPConn) int64 { return 0 }

func waiting(*net.TCPConn) int { return 0 }
