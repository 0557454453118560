package handover

import (
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Predecessors are the earlier daemons that still carry connections. Each has a link to this process,
// which ends with it. The zero value has none, and it is safe for concurrent use.
type Predecessors struct {
	watchers sync.WaitGroup

	mu        sync.Mutex
	processes []Process
	links     []*net.UnixConn // one for each
}

func (p *Predecessors) add(process Process, link *net.UnixConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.processes, p.links = append(p.processes, process), append(p.links, link)
	p.watchers.Go(func() { p.watch(link) })
}

func (p *Predecessors) watch(link *net.UnixConn) {
	_ = link.SetDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, link) // Nothing is sent, so this returns when the process or the link ends.
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.links, link)
	p.processes, p.links = slices.Delete(p.processes, i, i+1), slices.Delete(p.links, i, i+1)
	_ = link.Close()
}

// List returns the predecessors, oldest first.
func (p *Predecessors) List() []Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.processes)
}

// with calls use with the newest predecessors and their links, as many as fit in one message. The
// links stay open meanwhile.
func (p *Predecessors) with(use func([]Process, []syscall.Conn) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := max(len(p.links)-maxFiles, 0)
	var links []syscall.Conn
	for _, link := range p.links[first:] {
		links = append(links, link)
	}
	return use(p.processes[first:], links)
}

// Close closes the links, and waits for their watchers.
func (p *Predecessors) Close() {
	p.mu.Lock()
	for _, link := range p.links {
		_ = link.Close()
	}
	p.mu.Unlock()
	p.watchers.Wait()
}
