package rig

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Mode is how to build. With the zero Mode, a build shares its cache with go test.
type Mode struct {
	Static bool // as in a release
	Race   bool // with the race detector, which cannot be static
}

// Build compiles this checkout into the file binary.
func Build(ctx context.Context, binary string, mode Mode) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(mode.Race), "-o", binary, "github.com/txco/txco")
	if mode.Static {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	_, err := Run(cmd)
	return err
}

// Run runs a command to its end and returns its output, which an error has too.
func Run(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return string(out), err
}

// StartServer starts a command, and returns once a line of its standard error ends in ready. The
// caller must have it stop, and then call wait, which returns once its children have ended too.
func StartServer(cmd *exec.Cmd, ready string) (wait func() error, err error) {
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); fmt.Fprintln(&said, lines.Text()) {
		if strings.HasSuffix(lines.Text(), ready) {
			var running errgroup.Group
			running.Go(func() error {
				_, _ = io.Copy(io.Discard, log)
				return cmd.Wait()
			})
			return running.Wait, nil
		}
	}
	return nil, fmt.Errorf("%v: %w\n%s", cmd, cmd.Wait(), &said)
}

// Process is a program that runs in the background.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts a command, which the caller must Stop.
func Start(cmd *exec.Cmd) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Stop tells how it ended
	}()
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop sends a signal, kills the process if it outlasts grace, and returns how it ended.
func (p *Process) Stop(signal os.Signal, grace time.Duration) *os.ProcessState {
	_ = p.cmd.Process.Signal(signal) // fails if it has ended already
	defer time.AfterFunc(grace, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.done
	return p.cmd.ProcessState
}

// Memory returns a field of the process's status on Linux, such as VmRSS, in KiB.
func (p *Process) Memory(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	found := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)
	if found == nil {
		return 0, fmt.Errorf("process %d has no %s: it may have ended", p.PID(), field)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// CPUTime returns the time that the process has computed for, on Linux, in steps of 10 ms.
func (p *Process) CPUTime() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return 0, err
	}
	const userField = 11 // counted from after the command's name
	var user, system time.Duration
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	_, err = fmt.Sscan(strings.Join(fields[userField:], " "), &user, &system)
	return (user + system) * 10 * time.Millisecond, err
}
