//go:build unix

package cmd

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// oldDataDirs holds data directories that are never rewritten: every later version
// must open them. Their keys and tokens guard nothing else.
const oldDataDirs = "testdata/datadirs"

var keepDataDir = flag.String("keep-data-dir", "", "add a data directory of this `name` to "+oldDataDirs)

func TestOldDataDirectoriesOpen(t *testing.T) {
	t.Parallel()
	dirs, err := os.ReadDir(oldDataDirs)
	if err != nil || len(dirs) == 0 {
		t.Fatalf("nothing in %s: %v", oldDataDirs, err)
	}
	for _, dir := range dirs {
		t.Run(dir.Name(), func(t *testing.T) {
			s := newSite(t)
			s.copyOldDataDir(dir.Name())
			s.checkSample()
		})
	}
}

func (s *site) copyOldDataDir(name string) {
	s.must(os.CopyFS(s.dataDir, os.DirFS(filepath.Join(oldDataDirs, name))))
}

func TestThisVersionsDataDirectory(t *testing.T) {
	s := newSite(t)
	s.writeSample()
	if *keepDataDir != "" {
		for _, name := range []string{"txco.reserve", "admin.sock"} {
			s.must(os.RemoveAll(s.dataFile(name)))
		}
		s.must(os.CopyFS(filepath.Join(oldDataDirs, *keepDataDir), os.DirFS(s.dataDir)))
	}
	s.checkSample()
}

// writeSample fills the data directory, and adds what a check of it needs: two tokens,
// and its inventory.
func (s *site) writeSample() {
	p := s.start(serveShop("--egress-allow-cidrs", "127.0.0.1/32")...)
	s.writeSampleStream(p)
	run := func(commands ...string) {
		for _, command := range commands {
			s.run(strings.Fields(command)...)
		}
	}
	mint := func(name string) {
		token, err := s.command("tenant", "token", "acme").Output()
		s.must(err)
		s.must(os.WriteFile(filepath.Join(s.dataDir, name), token, 0o600))
	}
	run("tenant create acme", "tenant limits acme --rate 600/m --burst 50 --max-conns 7",
		"tenant create zeta", "tenant suspend zeta --status 402 --reason payment_required")
	mint("revoked.token")
	run("tenant token acme --revoke")
	mint("acme.token")

	s.write("boot/OPS/_sys/boot/100/closed.txcl", `WHEN @tcp.listener == "default" EMIT @route.tenant = "zeta", @route.stack = "shop/_tcp"`)
	s.write("OPS/shop/_tcp/200/count.txcl", `WHEN @client.text == "count" WITH key = "count", into = ".count" EXEC "txco://kv/incr"`)
	s.write("OPS/shop/_tcp/200/call.txcl", `WHEN @client.json.url != null WITH url = @client.json.url, secrets.headers.Key.secret = @client.json.secret EXEC "http://localhost/"`)
	s.write("OPS/retired/100/say.txcl", "\ufeff# Größe\r\nEMIT .retired = true\r\n")
	for _, version := range []string{"1", "2", "3"} {
		s.write(shopRule, `WHEN @client.text == "version" EMIT .version = `+version)
		run("apply --tenant acme")
	}
	run("apply --tenant zeta", "apply boot", "activate shop/_tcp --to 2 --tenant acme", "deactivate retired --tenant acme",
		"hostnames add acme.localhost --stack shop --tenant acme",
		"hostnames add bücher.example --stack shop --tenant acme",
		"hostnames add removed.localhost --stack shop --tenant acme", "hostnames remove removed.localhost --tenant acme")

	s.pipe("hunter2", "secrets", "set", "WIDE", "--tenant", "acme")
	s.pipe("overruled", "secrets", "set", "NARROW", "--tenant", "acme")
	s.pipe("hunter2", "secrets", "set", "NARROW", "--tenant", "acme", "--stack", "shop/_tcp")
	for _, entry := range []string{"expired 1 --ttl 1ms", "count 41", `größe {"list":[1.5,null,"é"]}`, "century true --ttl 876000h"} {
		run("kv set " + entry + " --namespace shop/_tcp --tenant acme")
	}
	run("kv set count 7 --namespace shop/_tcp --tenant zeta")

	s.must(os.WriteFile(filepath.Join(s.dataDir, "inventory.json"), s.takeInventory().encode(s), 0o600))
	p.stop(os.Kill) // which leaves the last writes in the journal
}

// writeSampleStream leaves a paused sink that has delivered one record, set one aside, and has two to go.
func (s *site) writeSampleStream(p *process) {
	api := s.orderAPI(http.StatusOK)
	api.picky.Store(true)
	s.pipe(api.url, "secrets", "set", "API")
	s.write("orders/"+appenderFile, appenderRules+`SINK api WITH stream = "orders", format = "lines", secrets.url.secret = "API" EXEC "http://"`)
	s.run("apply", "orders")
	c := s.dial(p.addrs["default"], "")
	c.ask(`{"item":"tea"}`, `{"ok":true}`)
	c.ask(`{"item":"bad"}`, `{"ok":true}`)
	s.awaitListedSinks(func(k []control.Sink) bool { return k[0].Position == 2 })
	s.run("sinks", "pause", "api")
	c.ask(`{"item":"größe"}`, `{"ok":true}`)
	c.ask(`{"item":"jam"}`, `{"ok":true}`)
}

// sampleDestination returns the URL of a server, and the records that it gets.
func (s *site) sampleDestination() (string, <-chan string) {
	records := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			records <- lines.Text()
		}
	}))
	s.Cleanup(server.Close)
	return server.URL, records
}

// checkSampleStream has the sink of writeSampleStream go on, to another destination.
func (s *site) checkSampleStream(url string, records <-chan string) {
	expect := func(item string) {
		select {
		case got := <-records:
			if want := `{"item":"` + item + `"}`; got != want {
				s.Fatalf("the sink delivered %s, want %s", got, want)
			}
		case <-time.After(patience):
			s.Fatalf("the sink did not deliver %s", item)
		}
	}
	s.pipe(url, "secrets", "set", "API")
	s.run("sinks", "resume", "api")
	expect("größe")
	expect("jam")
	s.awaitListedSinks(func(k []control.Sink) bool { return k[0].Position == 4 })
	s.run("sinks", "retry", "api")
	expect("bad")
}

// checkSample serves what writeSample has written, with these further flags.
func (s *site) checkSample(flags ...string) {
	var want inventory
	recorded, err := os.ReadFile(filepath.Join(s.dataDir, "inventory.json"))
	s.must(err)
	s.must(json.Unmarshal(recorded, &want))
	s.write("operator.token", "a-long-enough-token-for-the-operator")
	s.must(os.Rename(filepath.Join(s.dataDir, "acme.token"), s.path("acme.token")))
	s.must(os.Rename(filepath.Join(s.dataDir, "revoked.token"), s.path("revoked.token")))
	url := s.keyedService()
	destination, records := s.sampleDestination()
	p := s.start(append([]string{"serve", "--tcp-listen-addrs", "127.0.0.1:0,tls=127.0.0.1:0;self-signed",
		"--egress-allow-cidrs", strings.ReplaceAll(url+","+destination, "http://", ""),
		"--admin-addr", "127.0.0.1:0;self-signed", "--admin-token-file", "operator.token"}, flags...)...)
	if got := s.takeInventory().encode(s); string(got) != string(want.encode(s)) {
		s.Errorf("the daemon holds\n%s\nwant\n%s", got, recorded)
	}
	if hasStreams := slices.ContainsFunc(want.Secrets, func(secret control.Secret) bool { return secret.Name == "API" }); hasStreams {
		s.checkSampleStream(destination, records)
	}

	s.dial(p.addrs["default"], "").expect("402 payment_required")
	s.dial(p.addrs["tls"], "removed.localhost").expectClose()
	c := s.dial(p.addrs["tls"], "acme.localhost")
	c.ask("version", `{"version":2}`)
	c.ask("count", `{"count":42}`)
	for _, secret := range []string{"WIDE", "NARROW"} {
		c.ask(`{"url":"`+url+`","secret":"`+secret+`"}`, `{"ok":true}`)
	}
	s.refused("expired", "kv", "get", "expired", "--namespace", "shop/_tcp", "--tenant", "acme")
	s.refused("revoked", p.as("revoked", "status")...)

	s.write(shopRule, `EMIT .version = 4`)
	s.run(p.as("acme", "push", "shop/_tcp")...)
	s.run(p.as("acme", "activate", "shop/_tcp", "--to", "3")...)
	c.ask("version", `{"version":3}`)
	s.run(p.as("acme", "activate", "shop/_tcp", "--to", "4")...)
	c.ask("version", `{"version":4}`)
}

// inventory is all that the API tells of a store.
type inventory struct {
	Tenants   []control.Tenant
	Tokens    []control.Token
	Hostnames []control.Hostname
	Secrets   []control.Secret
	Stacks    []stackHistory
	Entries   map[string][]control.Entry // by tenant
}

type stackHistory struct {
	Stack    control.Stack
	Versions []control.Version
	Sources  []lang.Source
}

func (i inventory) encode(s *site) []byte {
	text, err := json.MarshalIndent(i, "", "\t")
	s.must(err)
	return append(text, '\n')
}

func (s *site) takeInventory() inventory {
	ctx, all := context.Background(), s.api().For(admin.AllTenants)
	i := inventory{Entries: map[string][]control.Entry{}}
	status, err := all.Status(ctx)
	s.must(err)
	i.Tenants, err = s.api().Tenants(ctx)
	s.must(err)
	i.Tokens, err = all.Tokens(ctx)
	s.must(err)
	i.Hostnames, err = all.Hostnames(ctx)
	s.must(err)
	i.Secrets, err = all.Secrets(ctx)
	s.must(err)
	for _, stack := range status.Stacks {
		history, owner := stackHistory{Stack: stack}, all.For(stack.Tenant)
		history.Versions, err = owner.Versions(ctx, stack.Name)
		s.must(err)
		for _, version := range history.Versions {
			source, err := owner.Pull(ctx, stack.Name, version.Number)
			s.must(err)
			history.Sources = append(history.Sources, source)
		}
		i.Stacks = append(i.Stacks, history)
	}
	for _, tenant := range i.Tenants {
		for entry, err := range all.For(tenant.Slug).Entries(ctx, "shop/_tcp") {
			s.must(err)
			i.Entries[tenant.Slug] = append(i.Entries[tenant.Slug], entry)
		}
	}
	return i
}
