// Package rig owns what the scripts that drive a real txco have in common: building
// it, running its commands, and the loopback servers that stand behind it.
package rig

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// Write writes a file, and the folders above it.
func Write(name, text string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(text), 0o600)
}

// Listen calls serve for each connection to a new loopback address. Calling stop
// closes them all, and waits for those calls.
func Listen(serve func(*net.TCPConn)) (addr string, stop func(), err error) {
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := ln.AcceptTCP()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				serve(conn)
			})
		}
	})
	return ln.Addr().String(), func() {
		cancel()
		ln.Close()
		serving.Wait()
	}, nil
}
