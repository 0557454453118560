package socket

import "syscall"

// Control calls use with a socket's descriptor. It fails if the socket is closed, or has none.
func Control(socket syscall.Conn, use func(fd int)) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { use(int(fd)) })
}

// IsClosed reports whether this process has closed a socket.
func IsClosed[S syscall.Conn](socket S) bool { return Control(socket, func(int) {}) != nil }
