package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// meterTenant is the hub's tenant that has streams and sinks.
const meterTenant = "meters"

// openHub starts a second node, for topics, timers, streams and sinks.
func (s *soak) openHub(ctx context.Context) (err error) {
	dir := filepath.Join(s.dir, "hub")
	data := "--data-dir=" + filepath.Join(dir, "data")
	args := []string{"serve", data, "--metrics-addr", anyPort, "--usage-log", "off", "--tcp-max-queue-bytes", "262144"}
	s.fickle, s.absent = s.openDestination("fickle"), s.openDestination("absent")
	rules := map[string]string{meterTenant: fmt.Sprintf(meterRules, s.fickle.url, s.absent.url)}
	for _, slug := range hubTenants {
		rules[slug] = hubRules
	}
	args = append(args, "--egress-allow-cidrs", strings.ReplaceAll(s.fickle.url+","+s.absent.url, "http://", ""))
	for slug := range rules {
		args = append(args, "--tcp-listen-addrs", slug+"="+anyPort, "--ingress-listeners", slug+"="+slug+":hub/_tcp")
	}
	s.hub, err = s.startDaemon(ctx, "hub", []string{"ready"}, func(line *logLine) {
		if line.Msg == "connection closed" {
			s.count("members closed: "+line.Reason, 1)
		}
	}, args...)
	if err != nil {
		return err
	}
	for slug, text := range rules {
		if err := rig.Write(filepath.Join(dir, slug, "OPS/hub/_tcp/hub.txcl"), text); err != nil {
			return err
		}
		if _, err := s.control(ctx, "tenant", "create", slug, data); err != nil {
			return err
		}
		if _, err := s.control(ctx, "apply", filepath.Join(dir, slug), "--tenant", slug, data); err != nil {
			return err
		}
	}
	return nil
}

// hubTraffic has publishers talk, members come and go, and meters report, while the hub reloads and its sinks fail.
func (s *soak) hubTraffic(going context.Context) {
	const publishers, members, meters = 2, 4, 4 // of each tenant
	var all sync.WaitGroup
	var seeds uint64
	repeat := func(what string, step func(*rand.Rand) error) {
		seeds++
		rng := rand.New(rand.NewPCG(s.seed, 1<<32+seeds))
		all.Go(func() {
			for going.Err() == nil {
				if err := step(rng); err != nil && going.Err() == nil {
					s.violate(what, "%v", err)
					pause(going, rng, time.Second)
				}
			}
		})
	}
	for _, slug := range hubTenants {
		for range publishers {
			repeat("publishing", func(rng *rand.Rand) error { return s.publish(going, slug, rng) })
		}
		for range members {
			repeat("topics", func(rng *rand.Rand) error { return s.attend(going, slug, rng) })
		}
	}
	for range meters {
		repeat("streams", func(rng *rand.Rand) error { return s.meter(going, rng) })
	}
	repeat("sinks", func(rng *rand.Rand) error {
		s.fickle.falter(going, rng, hangs, 2*time.Second)
		return nil
	})
	repeat("sinks", func(rng *rand.Rand) error {
		s.absent.falter(going, rng, hangsUp, s.duration/10)
		return nil
	})
	repeat("reloads", func(rng *rand.Rand) error {
		pause(going, rng, 2*time.Second)
		s.count("reloads", 1)
		if err := s.hub.serving.Load().Signal(syscall.SIGHUP); !errors.Is(err, os.ErrProcessDone) { // it may just have handed over
			return err
		}
		return nil
	})
	all.Wait()
}

// dialHub returns a connection that ends with ctx at the latest, and how to end it sooner.
func (s *soak) dialHub(ctx context.Context, slug string) (net.Conn, func(), error) {
	conn, err := net.Dial("tcp", s.hub.addrs[slug])
	if err != nil {
		return nil, nil, err
	}
	unbind := context.AfterFunc(ctx, func() { conn.Close() })
	return conn, func() {
		unbind()
		conn.Close()
	}, conn.SetDeadline(time.Now().Add(s.visitLimit()))
}
