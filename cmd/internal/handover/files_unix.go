//go:build unix

package handover

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/listener/socket"
)

// Possible returns why this process cannot hand over, or nil.
func Possible() error {
	if os.Getpid() == 1 {
		return errors.New("txco is process 1 of its container, which ends with it; start a new container, and run txco drain --wait in this one")
	}
	return nil
}

// writeWith sends descriptors with some bytes.
func writeWith(conn *net.UnixConn, data []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	n, _, err := conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// readWith fills data, and returns the descriptors that came with it.
func readWith(conn *net.UnixConn, data []byte) (files []*os.File, _ error) {
	room := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, size, flags, _, err := conn.ReadMsgUnix(data, room)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(room[:size])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // any other kind has none
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "socket"))
		}
	}
	if err == nil && flags&unix.MSG_CTRUNC != 0 {
		err = errors.New("there are too many connections for this process's limit on open files; raise ulimit -n")
	}
	if err == nil {
		_, err = io.ReadFull(conn, data[n:])
	}
	return files, err
}

// Copy returns another listener on the same socket. A copy from File would make both block.
func Copy(port net.Listener) (net.Listener, error) {
	var copied int
	var failure error
	err := socket.Control(port.(syscall.Conn), func(fd int) { copied, failure = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, failure); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(copied), "socket")
	defer file.Close()
	return net.FileListener(file)
}

// makeRoom grows the process's table of descriptors to count entries now. Each growth stalls a
// threaded process for many milliseconds, so one is better than several.
func makeRoom(conn *net.UnixConn, count int) {
	_ = socket.Control(conn, func(fd int) {
		if high, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, count); err == nil {
			_ = unix.Close(high)
		}
	})
}
