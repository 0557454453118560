package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/scripts/internal/rig"
)

// The cores that a process may be pinned to.
const (
	serverCore = "0"
	loadCore   = "1"
	bothCores  = "0,1"
)

type bench struct {
	ctx    context.Context
	txco   string
	dir    string
	rounds int
	span   time.Duration

	names   int
	cleanup []func()
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) newPath(kind string) string {
	b.names++
	return b.path(kind + strconv.Itoa(b.names))
}

func write(name, text string) string {
	check(rig.Write(name, text))
	return name
}

// installed returns the path of a program, or "".
func installed(name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

func (b *bench) command(name string, args ...string) {
	must(rig.Run(exec.CommandContext(b.ctx, name, args...)))
}

// pinSelf moves the load generator.
func (b *bench) pinSelf(cores string) {
	b.command("taskset", "-apc", cores, strconv.Itoa(os.Getpid()))
	runtime.GOMAXPROCS((len(cores) + 1) / 2)
}

func freeAddr() string {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	return ln.Addr().String()
}

// server is a process that listens.
type server struct {
	*rig.Process
	addr string
	log  string

	logsUsage bool
}

// start runs a program on the given cores, with its output going to a file, and
// returns once it listens on addr.
func (b *bench) start(cores, addr string, command ...string) *server {
	log := must(os.OpenFile(b.newPath("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	defer log.Close()
	cmd := exec.CommandContext(b.ctx, "taskset", slices.Concat([]string{"-c", cores}, command)...)
	cmd.Stdout, cmd.Stderr = log, log
	process := must(rig.Start(cmd))
	b.cleanup = append(b.cleanup, func() {
		process.Stop(os.Kill, 0)
		os.Remove(log.Name())
	})
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return &server{Process: process, addr: addr, log: log.Name()}
		}
	}
	panic(failure{fmt.Errorf("%v does not listen:\n%s", command, must(os.ReadFile(log.Name())))})
}

// listen serves each connection to a new address in this process.
func (b *bench) listen(serve func(*net.TCPConn)) string {
	addr, stop, err := rig.Listen(serve)
	check(err)
	b.cleanup = append(b.cleanup, stop)
	return addr
}

func (b *bench) stopAll() {
	for _, stop := range slices.Backward(b.cleanup) {
		stop()
	}
	b.cleanup = nil
}

func (s *server) memory(field string) float64 { return must(s.Memory(field)) }

// together runs n functions at once, and fails if one does.
func together(n int, work func(i int)) {
	var group errgroup.Group
	for i := range n {
		group.Go(func() (err error) {
			defer catch(&err)
			work(i)
			return nil
		})
	}
	check(group.Wait())
}

func dial(addr string) net.Conn {
	conn := must(net.Dial("tcp", addr))
	check(conn.SetDeadline(time.Now().Add(2 * time.Minute)))
	return conn
}

// node is a running txco serve, whose plain listener leads to the stack t/_tcp.
type node struct {
	*server
	tlsAddr, dataDir string
	command          []string
}

func (b *bench) serve(cores string, rules map[string]string, flags ...string) *node {
	n := &node{tlsAddr: freeAddr(), dataDir: b.newPath("data")}
	addr := freeAddr()
	n.command = slices.Concat([]string{
		b.txco, "serve", "--data-dir", n.dataDir, "--ingress-listeners", "plain=t/_tcp",
		"--tcp-listen-addrs", "tls=" + n.tlsAddr + ";self-signed,plain=" + addr,
	}, flags)
	n.server = b.start(cores, addr, n.command...)
	n.logsUsage = !slices.Contains(flags, usageOff)
	b.apply(n, "t/_tcp", rules)
	b.control(n, "hostnames", "add", "t.localhost", "--stack", "t")
	return n
}

const usageOff = "--usage-log=off"

func (b *bench) control(n *node, args ...string) {
	b.command(b.txco, append(args, "--data-dir", n.dataDir)...)
}

func (b *bench) apply(n *node, stack string, rules map[string]string, flags ...string) {
	dir := b.newPath("rules")
	for name, text := range rules {
		write(filepath.Join(dir, "OPS", stack, name+".txcl"), text)
	}
	b.control(n, append([]string{"apply", dir}, flags...)...)
}
