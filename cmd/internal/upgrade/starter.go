package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/cmd/internal/systemd"
)

const (
	// arrivalTimeout is how long a successor has from its start to reach the admin socket.
	arrivalTimeout = 30 * time.Second
	// handoverTimeout is how long it then has to serve. Package handover's own timeouts are shorter.
	handoverTimeout = 10 * time.Minute
)

// ErrUnderWay refuses a second successor.
var ErrUnderWay = errors.New("another upgrade is under way; wait for that one")

// Starter starts a daemon's successors, one at a time. It outlasts the admin socket's server, which
// stops during a handover.
type Starter struct {
	ctx         context.Context // its end stops a successor that does not serve yet
	logger      *zap.Logger
	self        handover.Process
	binary      fs.FileInfo // nil if it could not be found
	environment []string

	requests sync.WaitGroup

	mu      sync.Mutex
	pending *attempt
}

// attempt is a successor that has been started.
type attempt struct {
	process *os.Process
	pipe    *os.File
	reports *json.Decoder
}

// NewStarter notes what this process was started from. The caller must Wait.
func NewStarter(ctx context.Context, logger *zap.Logger, self handover.Process) *Starter {
	s := &Starter{ctx: ctx, logger: logger, self: self, environment: os.Environ()}
	if path, err := os.Executable(); err == nil {
		s.binary, _ = os.Stat(path) // without it, every binary counts as a new one
	}
	return s
}

// Wait returns once every request has been answered. The admin socket's server must have stopped.
func (s *Starter) Wait() { s.requests.Wait() }

// Admit returns why a process may not take over, or nil. If it is the successor that s has started,
// Admit extends its deadline to handoverTimeout.
func (s *Starter) Admit(pid int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.pending != nil && s.pending.process.Pid == pid:
		return s.pending.pipe.SetReadDeadline(time.Now().Add(handoverTimeout))
	case s.pending != nil:
		return ErrUnderWay
	case systemd.Supervised():
		return errors.New("the daemon is a service of systemd, which this process is no part of; install the binary, and run systemctl reload txco, or txco upgrade")
	}
	return nil
}

// unchanged reports whether a request names the binary and the variables that this process already has.
func (s *Starter) unchanged(r Request) bool {
	binary, err := os.Stat(r.Binary)
	return err == nil && os.SameFile(binary, s.binary) &&
		r.Environment != nil && slices.Equal(systemd.Settings(r.Environment), systemd.Settings(s.environment))
}

// upgrade starts a successor, and waits until that serves or has ended.
func (s *Starter) upgrade(r Request) (handover.Process, error) {
	a, err := s.begin(r)
	if err != nil {
		return handover.Process{}, err
	}
	defer s.end(a)
	// If the daemon is stopped, its successor must stop too, or it would find the data directory free and serve.
	defer context.AfterFunc(s.ctx, func() { _ = a.process.Signal(syscall.SIGTERM) })()
	last, err := a.next()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = a.process.Kill() // it may have ended just now
	}
	if err != nil && s.ctx.Err() != nil {
		err = errors.New("the daemon was stopped meanwhile")
	}
	return last.Process, err
}

// begin starts a successor. It holds the lock until it knows the pid, so that Admit cannot mistake
// the successor for another process.
func (s *Starter) begin(r Request) (*attempt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending != nil {
		return nil, ErrUnderWay
	}
	pipe, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	a := &attempt{pipe: pipe, reports: json.NewDecoder(pipe)}
	err = errors.Join(s.runGoBetween(r, theirs), theirs.Close())
	if err == nil {
		err = a.identify()
	}
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	s.pending = a
	return a, nil
}

func (s *Starter) end(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = nil
	_ = a.pipe.Close()
	_ = a.process.Release()
}

func (s *Starter) runGoBetween(r Request, pipe *os.File) error {
	if !filepath.IsAbs(r.Binary) {
		return fmt.Errorf("the binary %q needs an absolute path", r.Binary)
	}
	settings, args := r.Environment, slices.Clone(os.Args[1:])
	if settings == nil {
		settings = s.environment
	}
	if !slices.Contains(args, "--takeover") {
		args = append(args, "--takeover")
	}
	inherited, err := inheritable(pipe)
	if err != nil {
		return err
	}
	defer inherited.Close()
	// A go-between that was killed at a stop could leave a successor that nobody knows of.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), arrivalTimeout)
	defer cancel()
	c := exec.CommandContext(ctx, r.Binary, args...)
	equip(c, goBetween, systemd.SuccessorEnvironment(settings), inherited)
	if err := c.Start(); err != nil {
		return fmt.Errorf("the daemon cannot run the binary: %w\ninstall it where the daemon's user can, such as in /usr/local/bin, and run it from there", err)
	}
	if err := c.Wait(); err != nil {
		return fmt.Errorf("%s did not start a successor (%w); see the daemon's log", r.Binary, err)
	}
	return nil
}

// identify reads the successor's first report.
func (a *attempt) identify() error {
	if err := a.pipe.SetReadDeadline(time.Now().Add(arrivalTimeout)); err != nil {
		return err
	}
	first, err := a.next()
	if err == nil {
		a.process, err = os.FindProcess(first.PID)
	}
	return err
}

// next reads the successor's next report. If that is a failure, it waits for the successor to exit,
// and returns it as an error.
func (a *attempt) next() (r report, _ error) {
	switch err := a.reports.Decode(&r); {
	case errors.Is(err, io.EOF):
		return r, errors.New("the successor ended without saying why; see the daemon's log")
	case err != nil:
		return r, fmt.Errorf("the successor did not report: %w", err)
	case r.Error != "":
		_, _ = io.Copy(io.Discard, a.pipe) // until the deadline at the latest
		return r, errors.New(r.Error)
	}
	return r, nil
}
