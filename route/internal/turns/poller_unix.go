//go:build unix

package turns

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

// poller yields by way of the network poller. runtime.Gosched will not do: while any
// goroutine can run, Go looks for input only every 10 ms.
type poller struct {
	r, w    *os.File
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // step, bound once
	written bool
	token   [1]byte
}

func newPoller() (*poller, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("open a pipe for scheduling: %w", err)
	}
	p := &poller{r: r, w: w}
	p.attempt = p.step
	p.raw, err = r.SyscallConn()
	return p, err
}

func (p *poller) wait() {
	p.written = false
	if p.raw.Read(p.attempt) != nil {
		runtime.Gosched()
	}
}

// step makes the pipe readable and asks to wait for that. The second time, it empties the pipe.
func (p *poller) step(fd uintptr) (done bool) {
	if p.written {
		_, _ = syscall.Read(int(fd), p.token[:])
		return true
	}
	p.written = true
	_, err := p.w.Write(p.token[:])
	return err != nil
}

func (p *poller) close() {
	_ = p.r.Close()
	_ = p.w.Close()
}
