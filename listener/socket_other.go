//go:build !unix

package listener

import "net"

func newReceiver(conn net.Conn) receiver { return &bufferedReceiver{r: conn} }

func full(transport) bool { return false }
