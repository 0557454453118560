package held

import (
	"errors"
	"syscall"
)

// ErrNoDescriptors reports that a socket would take a descriptor that the process keeps for itself.
var ErrNoDescriptors = errors.New("the node is short of file descriptors; raise its limit on open files")

// Scarcity is how near a process is to its limit on open files.
type Scarcity int

// The degrees.
const (
	Plenty Scarcity = iota
	// Short leaves room for no further client, only for refusing one and for administration.
	Short
	// Critical leaves only what the store and the admin socket need.
	Critical
)

// maxReserve is the most descriptors that are kept from clients.
const maxReserve = 512

// Descriptors judges by a new socket. The system gives out the lowest free descriptor,
// so its number shows that at least so many are in use.
func Descriptors(conn syscall.Conn) Scarcity {
	socket, err := conn.SyscallConn()
	if err != nil {
		return Plenty
	}
	return scarcity(socket)
}

// CheckDial suits a net.Dialer's Control function. It fails unless there are Plenty.
func CheckDial(socket syscall.RawConn) error {
	if scarcity(socket) != Plenty {
		return ErrNoDescriptors
	}
	return nil
}

func scarcity(socket syscall.RawConn) (s Scarcity) {
	limit := descriptorLimit()
	reserve := min(limit/4, maxReserve)
	_ = socket.Control(func(fd uintptr) { // a socket that is closed takes none
		switch {
		case uint64(fd) >= limit-reserve/2:
			s = Critical
		case uint64(fd) >= limit-reserve:
			s = Short
		}
	})
	return s
}
