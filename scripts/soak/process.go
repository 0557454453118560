package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// logLine has the fields that the soak reads from any line of a log.
type logLine struct {
	Level, Msg, Error string
	Listener, Addr    string
	Connections       int64

	Conn, Tenant, Client, Reason string
	RID, Status                  string
	Fuel                         int64
	BytesIn                      int64 `json:"bytes_in"`
	BytesOut                     int64 `json:"bytes_out"`
	ConnFuel                     int64 `json:"conn_fuel"`
	Unbilled                     int64 `json:"conn_fuel_unbilled"`
}

// process is a txco that runs in the background.
type process struct {
	*rig.Process
	name   string
	addrs  map[string]string // by listener
	totals totals

	handedOver chan struct{} // is closed once the log has said so, or has ended
	ended      chan struct{} // is closed once the log has ended
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// command returns a txco command that none of the caller's settings reach.
func (s *soak) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.txco, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"TXCO_DATA_DIR=" + s.dataDir(), "TXCO_AHP_TOKEN=" + token, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// control runs a command to its end, and returns its output.
func (s *soak) control(ctx context.Context, args ...string) (string, error) {
	out, err := rig.Run(s.command(ctx, args...))
	return strings.TrimSpace(out), err
}

// start launches a process that runs until the soak ends.
func (s *soak) start(ctx context.Context, name string, awaited []string, hear func(*logLine), args ...string) (*process, error) {
	p, err := s.launch(ctx, name, awaited, hear, args...)
	if err == nil {
		s.cleanup = append(s.cleanup, func() { s.stop(p) })
	}
	return p, err
}

// launch returns a process once it has logged each of the awaited messages. The caller must stop it.
func (s *soak) launch(ctx context.Context, name string, awaited []string, hear func(*logLine), args ...string) (*process, error) {
	log, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd := s.command(context.WithoutCancel(ctx), args...)
	cmd.Stderr = sink
	p := &process{name: name, addrs: map[string]string{}, handedOver: make(chan struct{}), ended: make(chan struct{})}
	p.Process, err = rig.Start(cmd)
	sink.Close() // so that the log ends with the process
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	ready := make(chan struct{})
	handOver := sync.OnceFunc(func() { close(p.handedOver) })
	go func() {
		defer close(p.ended)
		defer handOver()
		defer log.Close()
		s.readLog(name, log, func(line *logLine) {
			p.totals.hear(line)
			hear(line)
			if line.Msg == "handed over" {
				handOver()
			}
			if line.Msg == "listening" && len(awaited) > 0 {
				p.addrs[line.Listener] = line.Addr
			}
			if i := slices.Index(awaited, line.Msg); i >= 0 {
				awaited = slices.Delete(awaited, i, i+1)
				if len(awaited) == 0 {
					close(ready)
				}
			}
		})
	}()
	select {
	case <-ready:
		return p, nil
	case <-p.ended:
	case <-ctx.Done():
	case <-time.After(s.startLimit()):
	}
	s.stop(p)
	return nil, fmt.Errorf("the %s did not start", name)
}

// stop ends a process unless it has ended, and checks its exit status.
func (s *soak) stop(p *process) {
	if state := p.Stop(syscall.SIGTERM, waitLimit); !state.Success() {
		s.violate("exit", "the %s ended with %v", p.name, state)
	}
	<-p.ended
}

// readLog follows a log to its end. Panics and races show as lines that are not JSON.
func (s *soak) readLog(name string, log io.Reader, hear func(*logLine)) {
	const maxStray = 200
	lines, stray := bufio.NewReaderSize(log, 64<<10), 0
	for {
		text, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var line logLine
		if json.Unmarshal(text, &line) == nil {
			if line.Level == "error" {
				s.violate("log", "the %s logged %s", name, text)
			}
			hear(&line)
			continue
		}
		stray++
		if stray == 1 {
			s.violate("log", "the %s printed what is no log line", name)
		}
		if stray <= maxStray {
			s.say("%s: %.500s", name, text[:len(text)-1])
		}
	}
}
