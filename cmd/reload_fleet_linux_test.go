package cmd

import (
	"testing"

	"github.com/txco/txco/scripts/pgtest"
)

func TestReloadTellsOfABrokenPasswordFile(t *testing.T) {
	f := newFleet(t)
	p := f.join("--tcp-listen-addrs", "127.0.0.1:0")
	p.awaitReady()
	f.write("db.password", "")
	p.reloadRefusing("--store-password-file")
	p.run("tenant", "create", "acme")
	f.write("db.password", pgtest.Password)
	p.reloadRefusing()
}
