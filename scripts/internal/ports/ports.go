// Package ports picks addresses for the servers that tests stop and start again.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Free returns a loopback address whose port is below those that the system hands out, so that it
// stays free while its server is stopped.
func Free() string {
	for {
		addr := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(10000))
		if ln, err := net.Listen("tcp", addr); err == nil && ln.Close() == nil {
			return addr
		}
	}
}
