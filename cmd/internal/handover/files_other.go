//go:build !unix

package handover

import (
	"errors"
	"net"
	"os"
)

// Possible returns why this process cannot hand over.
func Possible() error {
	return errors.New("this system cannot pass connections to another process; run txco drain --wait, and then restart the daemon")
}

func writeWith(*net.UnixConn, []byte, []int) error       { return Possible() }
func readWith(*net.UnixConn, []byte) ([]*os.File, error) { return nil, Possible() }
func makeRoom(*net.UnixConn, int)                        {}

// Copy fails.
func Copy(net.Listener) (net.Listener, error) { return nil, Possible() }
