//go:build !unix

package turns

import "runtime"

type poller struct{}

func newPoller() (*poller, error) { return new(poller), nil }

func (*poller) wait()  { runtime.Gosched() }
func (*poller) close() {}
