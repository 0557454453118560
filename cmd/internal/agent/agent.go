// Package agent is txco expose: an AHP host that listens on nothing, and keeps a link to each
// node that it is to be reached through.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/admin"
)

// errRelink reports that a node has asked for a new link.
var errRelink = errors.New("the node is being upgraded")

// Options describe an agent.
type Options struct {
	Targets        []*url.URL
	AllowPlainHTTP bool // beyond loopback
	// Credentials is asked before each attempt, so that their files can be replaced.
	Credentials func() (token string, roots *x509.CertPool, err error)
	Tenant      string // "" is the token's

	Name, Hostname string
	// To is the one destination, or else Allow lists them.
	To    string
	Allow []string

	Limits  channel.Limits
	Version string
	Logger  *zap.Logger
	// Say prints a line for the user. It is called concurrently, and must not block.
	Say func(line string)
}

// Agent is one process's links.
type Agent struct {
	Options
	host    *channel.Host
	process string
	started time.Time
	linked  atomic.Bool    // whether any link has ever been accepted
	offers  sync.WaitGroup // one for each connection to a node
}

// New checks the options.
func New(o Options) (*Agent, error) {
	allow := o.Allow
	if host, port, _ := net.SplitHostPort(o.To); strings.EqualFold(host, "localhost") {
		allow = []string{"127.0.0.1:" + port, "[::1]:" + port} // as an entry, the name is all of loopback
	} else if o.To != "" {
		allow = []string{o.To}
	}
	host, err := channel.NewHost(channel.HostOptions{Allow: allow, Limits: o.Limits, Version: o.Version, Logger: o.Logger})
	return &Agent{Options: o, host: host, process: rand.Text(), started: time.Now()}, err
}

// Run keeps the links until ctx ends, or until one of them cannot be made again.
func (a *Agent) Run(ctx context.Context) error {
	defer a.offers.Wait()
	links, ctx := errgroup.WithContext(ctx)
	for i, target := range a.Targets {
		l := &link{Agent: a, number: i, target: target}
		links.Go(func() error { return l.keep(ctx) })
	}
	return links.Wait()
}

// age asks both clocks, since the monotonic one stands still while the machine is suspended.
func (a *Agent) age() time.Duration {
	return max(time.Since(a.started), time.Since(a.started.Round(0)))
}

func (a *Agent) say(format string, args ...any) {
	a.Say(time.Now().Format(time.TimeOnly) + " " + fmt.Sprintf(format, args...))
}

// link is the agent's tie to one node.
type link struct {
	*Agent
	number   int
	target   *url.URL
	accepted time.Time // when the latest attempt was; zero if it was not
	worked   bool      // whether any attempt was
}

func (l *link) keep(ctx context.Context) error {
	var told string
	var waits channel.Backoff
	for {
		l.accepted = time.Time{}
		err := l.offer(ctx)
		if ctx.Err() != nil {
			return nil
		}
		final, err := l.judge(err)
		if final {
			return fmt.Errorf("%s: %w", l.target.Host, err)
		}
		switch {
		case errors.Is(err, errRelink):
			told, waits = "", channel.Backoff{}
			l.say("%s is being upgraded: making a new link, while open connections stay on the old one", l.target.Host)
		case !l.accepted.IsZero() || err.Error() != told:
			told = err.Error()
			l.say("no link to %s, and trying again: %v", l.target.Host, err)
		}
		select {
		case <-time.After(waits.Next(l.accepted)):
		case <-ctx.Done():
			return nil
		}
	}
}

// offer makes one connection, and holds it until it ends. If the node asks for a new one first,
// offer returns errRelink, and the connection serves its channels until the node or ctx ends it.
func (l *link) offer(ctx context.Context) error {
	token, roots, err := l.Credentials()
	if err != nil {
		return err
	}
	self := admin.Agent{Name: l.Name, Hostname: l.Hostname, To: l.To, Process: l.process, Link: l.number, AgeMS: l.age().Milliseconds()}
	address, header := self.Request(l.target, l.Tenant)
	outcomes := make(chan error, 2) // a request to relink, and the end
	options := channel.OfferOptions{
		URL: address, AllowPlainHTTP: l.AllowPlainHTTP, Header: header, Token: token, TLS: &tls.Config{RootCAs: roots},
		OnAccepted: l.announce, OnDial: l.noteDial, OnRelink: func() { outcomes <- errRelink },
	}
	l.offers.Go(func() { outcomes <- l.host.Offer(ctx, options) })
	return cmp.Or(<-outcomes, errors.New("the node closed the link"))
}

// announce says where the agent can be reached.
func (l *link) announce(answer http.Header) {
	l.accepted, l.worked = time.Now(), true
	l.linked.Store(true)
	to := cmp.Or(l.To, strings.Join(l.Allow, ", "))
	l.say("connected to %s: rules reach %s with via = %q", l.target.Host, to, strings.ToLower(cmp.Or(l.Name, l.Hostname)))
	if l.Hostname == "" {
		return
	}
	if l.To == "" {
		to = "the destination that a _forward rule chooses with @forward.res.to, and with no such rule nowhere"
	}
	ports := admin.AgentPorts(answer)
	for _, port := range ports {
		l.say("%s leads to %s", net.JoinHostPort(l.Hostname, port), to)
	}
	if len(ports) == 0 {
		l.say("%s leads nowhere yet: the node needs a listener with ;handler=forward and ;tls, ;passthrough or ;proxy=", l.Hostname)
	}
}

func (l *link) noteDial(address string, err error) {
	if err != nil {
		l.say("connection from %s to %s failed: %v", l.target.Host, address, err)
		return
	}
	l.say("connection from %s to %s", l.target.Host, address)
}

// judge words a failure, and reports whether trying again cannot help. Once any link has worked,
// only a node itself can end the agent for good: a proxy may say anything during a restart.
func (l *link) judge(err error) (final bool, _ error) {
	fresh := !l.linked.Load()
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, refused := errors.AsType[*channel.RefusedError](err)
	switch {
	case untrusted:
		return fresh, fmt.Errorf("%w; put a name that the certificate covers in --target, and name it or its CA with --ca-file", err)
	case errors.Is(err, channel.ErrNoTLS):
		return fresh, errors.New("the target does not speak TLS; add ;tls or ;self-signed to the daemon's --admin-addr")
	case !refused:
		return errors.Is(err, channel.ErrDismissed), err
	}
	lasting := refusal.Status < http.StatusInternalServerError && refusal.Status != http.StatusTooManyRequests
	if reason := admin.AgentRefusal(refusal.Header); reason != "" {
		return lasting, errors.New(reason)
	}
	if !lasting || l.worked {
		return false, fmt.Errorf("%w, from a proxy in front of the node", err)
	}
	return fresh, fmt.Errorf("%w, and not from a txco that takes agents; check that --target is the daemon's --admin-addr, with https:// if that has TLS", err)
}
