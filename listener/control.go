package listener

// Control lets a handler set options on the client's socket. Unlike SyscallConn,
// it does not invite package io to read and write past the meter.
func (s *stream) Control(use func(fd uintptr)) error {
	raw, err := s.socket.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(use)
}
