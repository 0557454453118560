//go:build !unix

package listener

import "net"

func newReceiver(conn net.Conn) func() ([]byte, error) {
	return (&bufferedReceiver{r: conn}).receive
}
