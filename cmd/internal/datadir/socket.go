package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

const (
	socketName = "admin.sock"

	// maxSocketPath is what fits in a socket address on every system.
	maxSocketPath = 103
)

// Listen opens the admin socket, which only this user can connect to. It
// replaces one that a killed daemon left behind. The caller must pass it to Own.
func (d *Dir) Listen() (net.Listener, error) {
	path := filepath.Join(d.Path, socketName)
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s is not a socket; move it away", path)
	}

	// A socket is born with the umask's permissions, so it is made in a private
	// folder and moved into place once they are right.
	private := filepath.Join(d.Path, ".admin.new")
	if err := os.RemoveAll(private); err != nil {
		return nil, err
	}
	if err := os.Mkdir(private, 0o700); err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)

	addr, release, err := socketAddr(private)
	if err != nil {
		return nil, err
	}
	defer release()
	ln, err := net.ListenUnix("unix", &net.UnixAddr{Name: addr})
	if err != nil {
		return nil, err
	}
	ln.SetUnlinkOnClose(false)

	bound := filepath.Join(private, socketName)
	err = os.Chmod(bound, 0o600)
	if err == nil {
		err = os.Rename(bound, path)
	}
	if err != nil {
		return nil, errors.Join(err, ln.Close())
	}
	return ln, nil
}

// Own makes Close remove the admin socket, whether ln came from Listen or from a predecessor. It returns
// ln with the socket's present path as its Addr.
func (d *Dir) Own(ln net.Listener) net.Listener {
	path := filepath.Join(d.Path, socketName)
	d.socket, _ = os.Lstat(path) // if it has gone, there is nothing to remove
	return &socket{ln, path}
}

// socket is a listener that has moved since it was bound.
type socket struct {
	net.Listener
	path string
}

func (s *socket) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: s.path} }

func (d *Dir) removeSocket() error {
	path := filepath.Join(d.Path, socketName)
	// If the directory has been replaced, the path may be another daemon's.
	if now, err := os.Lstat(path); err == nil && os.SameFile(now, d.socket) {
		return os.Remove(path)
	}
	return nil
}

// Dial connects to the admin socket of the daemon that holds dir.
func Dial(ctx context.Context, dir string) (net.Conn, error) {
	dir, err := absolute(dir)
	if err != nil {
		return nil, err
	}
	addr, release, err := socketAddr(dir)
	if err != nil {
		return nil, err
	}
	defer release()
	return new(net.Dialer).DialContext(ctx, "unix", addr)
}

// socketAddr returns an address for the socket in dir, however deep dir is.
// The address is good until release is called.
func socketAddr(dir string) (addr string, release func(), err error) {
	if path := filepath.Join(dir, socketName); len(path) <= maxSocketPath {
		return path, func() {}, nil
	}
	short, release, err := alias(dir)
	return filepath.Join(short, socketName), release, err
}
