package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// consolePaths are what the console's screens ask for, by what their lines are counted as.
var consolePaths = map[string]string{
	"console: traces":               "/v1/traces?tenant=counter&stack=" + inlets[lines],
	"console: lists of connections": "/v1/conns",
	"console: samples of activity":  "/v1/activity",
}

// page makes the requests of a console that is open in a browser.
type page struct{ origin, key string }

// watchConsole keeps a console open on the node until going ends.
func (s *soak) watchConsole(ctx, going context.Context) error {
	cmd := s.command(ctx, "console", "--addr", anyPort)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	console, err := rig.Start(cmd)
	if err != nil {
		return err
	}
	defer func() {
		if state := console.Stop(syscall.SIGTERM, waitLimit); !state.Success() {
			s.violate("exit", "the console ended with %v", state)
		}
	}()
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the console printed no URL: %w", err)
	}
	var p page
	p.origin, p.key, _ = strings.Cut(strings.TrimSpace(url), "/#key=")

	var screens sync.WaitGroup
	for what, path := range consolePaths {
		screens.Go(func() { s.keepReading(going, p, what, path) })
	}
	screens.Wait()
	return nil
}

// keepReading asks for a path each second, and counts the lines that come.
func (s *soak) keepReading(going context.Context, p page, what, path string) {
	for going.Err() == nil {
		_ = p.read(going, path, func() { s.count(what, 1) }) // the daemon does not answer while it hands over
		select {
		case <-going.Done():
		case <-time.After(time.Second):
		}
	}
}

// awaitConsole expects the console to show something new on each screen.
func (s *soak) awaitConsole(ctx context.Context) {
	patience, cancel := context.WithTimeout(ctx, s.visitLimit())
	defer cancel()
	for what := range consolePaths {
		before := s.counted(what)
		if !eventually(patience, func() bool { return s.counted(what) != before }) && ctx.Err() == nil {
			s.violate("console", "after the last upgrade, there are no more %s", what)
			return
		}
	}
}

func (p page) read(ctx context.Context, path string, each func()) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.origin+"/api"+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+p.key)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return errors.New(answer.Status)
	}
	body := bufio.NewReader(answer.Body)
	for {
		if _, err := body.ReadBytes('\n'); err != nil {
			return err
		}
		each()
	}
}
