package tunnel

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
)

// killDelay is how long a command has between SIGTERM and SIGKILL.
const killDelay = 500 * time.Millisecond

// A shell's exit codes for a command that it cannot start.
const (
	exitNotExecutable = 126
	exitNotFound      = 127
)

// launcher runs a host as a child process, once for each connection to it.
type launcher struct {
	line string
	log  *zap.Logger
	// A child whose input has ended has linger to write out what it has
	// accepted, unless stopped ends first.
	linger  time.Duration
	stopped context.Context
	giveUp  context.CancelCauseFunc

	running sync.WaitGroup
}

// child is the stream to one run of the command.
type child struct {
	*io.PipeReader
	stdin  io.WriteCloser
	closed context.CancelFunc
}

func (c *child) Write(p []byte) (int, error) { return c.stdin.Write(p) }

func (c *child) Close() error {
	c.closed()
	c.stdin.Close()
	return c.PipeReader.Close()
}

func (l *launcher) open(context.Context) (io.ReadWriteCloser, error) {
	if err := l.stopped.Err(); err != nil {
		return nil, err
	}
	// Wait would close the pipe of StdoutPipe, with the last output unread.
	stdout, childsEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childsEnd.Close()
	cmd := shellCommand(l.line)
	cmd.Stdout, cmd.Stderr = childsEnd, os.Stderr
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		return nil, fmt.Errorf("--exec: %w", err)
	}

	output, feed := io.Pipe()
	inUse, closed := context.WithCancel(l.stopped)
	exited := make(chan struct{})
	l.running.Go(func() {
		_, err := io.Copy(feed, stdout)
		feed.CloseWithError(err)
		// A broken pipe would stop the host before it had read all its input.
		_, _ = io.Copy(io.Discard, stdout)
	})
	l.running.Go(func() {
		defer close(exited)
		l.wait(cmd)
	})
	l.running.Go(func() {
		defer stdout.Close()
		<-inUse.Done()
		l.end(cmd, exited)
	})
	return &child{output, stdin, closed}, nil
}

func (l *launcher) wait(cmd *exec.Cmd) {
	err := cmd.Wait()
	switch code := cmd.ProcessState.ExitCode(); {
	case err == nil || l.stopped.Err() != nil:
	case code == exitNotExecutable || code == exitNotFound:
		l.giveUp(fmt.Errorf("--exec: the command could not be started (%w)\ncheck its name, and that txco is installed where it runs", err))
	default:
		l.log.Warn("the command failed", zap.Error(err))
	}
}

// end lets a command exit by itself, then asks it to, then makes it.
func (l *launcher) end(cmd *exec.Cmd, exited <-chan struct{}) {
	select {
	case <-exited:
		return
	case <-time.After(l.linger):
	case <-l.stopped.Done():
	}
	signalShell(cmd, syscall.SIGTERM)
	select {
	case <-exited:
	case <-time.After(killDelay):
		signalShell(cmd, syscall.SIGKILL)
		<-exited
	}
}
