package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/channel/syserr"
	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/metrics"
	"github.com/txco/txco/cmd/internal/reload"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/tlsmgr"
)

// OptionError is an option whose value package channel does not take.
type OptionError struct{ error }

// ServeOptions describe a host that listens on a port.
type ServeOptions struct {
	// Host needs a Logger. Serve gives it its tokens, TLS and Observer.
	Host channel.HostOptions

	Listen         endpoint.Address
	AllowPlainHTTP bool // beyond loopback

	CertFiles   []tlsmgr.Pair // for TLS that is not self-signed
	TokenFile   string        // "" is the environment's token, else the minted one
	MetricsAddr string        // "" is no metrics
	DataDir     string
	Memory      *held.Pool // in which each client has an account

	Reloads         *reload.Watcher
	DroppedLogLines func() uint64
}

// server is a host with all that it has loaded and bound.
type server struct {
	log       *zap.Logger
	host      *channel.Host
	socket    *net.TCPListener
	tokenFrom string

	// Any of these may be nil.
	certs       *tlsmgr.Manager
	selfSigned  *tls.Certificate
	counts      *metrics.Registry
	metricsPort *endpoint.HTTP
}

// Serve runs a host until ctx ends, and returns once its clients are gone.
func Serve(ctx context.Context, o ServeOptions) error {
	if !strings.HasPrefix(o.Listen.Addr, systemd.Prefix) {
		if err := o.checkExposure(o.Listen.Addr); err != nil {
			return err
		}
	}
	s := &server{log: o.Host.Logger}
	if err := s.load(o); err != nil {
		return err
	}
	if err := s.bind(o); err != nil {
		return err
	}
	defer s.socket.Close()

	log := s.log.With(zap.String("listener", "ahp"))
	log.Info("listening", zap.Stringer("addr", s.socket.Addr()), zap.Bool("tls", o.Listen.TLS), zap.String("token_from", s.tokenFrom))

	g, ctx := errgroup.WithContext(ctx)
	drained, endDrain := context.WithCancel(context.Background())
	if m := s.metricsPort; m != nil {
		m.Server = endpoint.NewServer(s.counts.Handler(func() bool { return ctx.Err() != nil }))
		m.Announce(s.log)
		g.Go(func() error { return m.Serve(drained, context.Background(), s.log) })
	}
	if s.certs != nil {
		g.Go(func() error {
			s.certs.Run(ctx)
			return nil
		})
	}
	s.log.Info("ready")
	defer systemd.Supervise(ctx, s.log, func() {})()
	defer o.Reloads.Serve(ctx, s.log, s.reloadSteps(o)...)()
	accept(ctx, s.socket, log, func(conn *net.TCPConn) {
		hold := o.Memory.Account().Hold()
		defer hold.Close()
		_ = s.host.With(channel.ConnOptions{Memory: hold}).ServeConn(ctx, conn) // it has logged the error
	})
	endDrain()
	return g.Wait()
}

func (o *ServeOptions) checkExposure(addr string) error {
	if o.Listen.TLS || o.AllowPlainHTTP || endpoint.IsLoopback(addr) {
		return nil
	}
	return fmt.Errorf("--listen %s would take tokens and data over plain HTTP from beyond loopback\n"+
		"add ;tls, listen on 127.0.0.1, or give --allow-plain-http if the network or a proxy in front protects it", addr)
}

func (s *server) load(o ServeOptions) (err error) {
	o.Host.TLS, err = s.loadCertificates(o)
	if err != nil {
		return err
	}
	if o.MetricsAddr != "" {
		s.counts = metrics.New(o.Host.Version)
		s.counts.Certificates(s.certs, s.selfSigned)
		s.counts.DroppedLogLines(o.DroppedLogLines)
		s.counts.Memory(o.Memory)
		s.counts.Reloads(o.Reloads.Succeeded)
		o.Host.Observer = s.counts.Host()
	}
	s.host, err = channel.NewHost(o.Host)
	if err != nil {
		return OptionError{err}
	}
	// The token exists before the port does, for a client that is waiting for both.
	s.tokenFrom, err = s.loadTokens(o)
	return err
}

// loadTokens gives the host its tokens, and returns where they came from.
func (s *server) loadTokens(o ServeOptions) (source string, err error) {
	t, err := hostTokens(o.TokenFile, o.DataDir)
	if err != nil {
		return "", err
	}
	if t.anyShorterThan(soundTokenChars) {
		s.log.Warn("a token is short enough to be guessed; replace it with one from `openssl rand -hex 32`", zap.String("token_from", t.source))
	}
	s.host.SetTokens(t.values...)
	return t.source, nil
}

func (s *server) reloadSteps(o ServeOptions) []reload.Step {
	steps := []reload.Step{{Flag: "--token-file", Apply: func() error {
		_, err := s.loadTokens(o)
		return err
	}}}
	if s.certs != nil {
		steps = append(steps, reload.Step{Flag: "--tls-cert", Apply: s.certs.Reload})
	}
	return steps
}

func (s *server) loadCertificates(o ServeOptions) (_ *tls.Config, err error) {
	switch {
	case !o.Listen.TLS:
		return nil, nil
	case !o.Listen.SelfSigned:
		s.certs, err = tlsmgr.New(tlsmgr.Options{Files: o.CertFiles, Logger: s.log})
		if err != nil {
			return nil, fmt.Errorf("%w\n--tls-cert and --tls-key must be a PEM certificate and its key", err)
		}
		return &tls.Config{GetCertificate: s.certs.GetCertificate}, nil
	case o.DataDir == "":
		return nil, errNoDataDir
	}
	s.selfSigned, err = tlsmgr.SelfSigned(o.DataDir)
	if err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: tlsmgr.ByLocalName(s.selfSigned)}, nil
}

func (s *server) bind(o ServeOptions) (err error) {
	if err := systemd.CheckAllNamed([]string{o.Listen.Addr, o.MetricsAddr}); err != nil {
		return err
	}
	s.socket, err = endpoint.Listen(o.Listen.Addr)
	if err != nil {
		return fmt.Errorf("%w\nname another address with --listen", err)
	}
	// Only now is the address of a socket from systemd known.
	if err := o.checkExposure(s.socket.Addr().String()); err != nil {
		return errors.Join(err, s.socket.Close())
	}
	s.metricsPort, err = endpoint.BindHTTP("metrics", o.MetricsAddr)
	if err != nil {
		return errors.Join(fmt.Errorf("--metrics-addr: %w", err), s.socket.Close())
	}
	return nil
}

// ServeStdio runs a host for the one client on standard input and output, until
// that leaves or ctx ends. The options need a Logger.
func ServeStdio(ctx context.Context, o channel.HostOptions) error {
	host, err := channel.NewHost(o)
	if err != nil {
		return OptionError{err}
	}
	o.Logger.Info("ready")
	if err := host.ServeStream(ctx, openStdio()); !syserr.IsBrokenPipe(err) {
		return err
	}
	return nil // the client left
}
