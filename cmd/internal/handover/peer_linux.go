package handover

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/listener/socket"
)

// checkPeer makes sure that the other process has the pid that it gives, as this one counts them.
func checkPeer(conn *net.UnixConn, pid int) error {
	var peer *unix.Ucred
	var failure error
	err := socket.Control(conn, func(fd int) { peer, failure = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	if int(peer.Pid) != pid {
		return errors.New("the daemon is in another container; start a node of its own there, and run txco drain --wait on the daemon")
	}
	return nil
}
