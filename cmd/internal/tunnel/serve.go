package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/metrics"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/tlsmgr"
)

// OptionError is an option whose value package channel does not take.
type OptionError struct{ error }

// ServeOptions describe a host that listens on a port.
type ServeOptions struct {
	// Host needs a Logger. Serve fills in its Token, TLS and Observer.
	Host channel.HostOptions

	Listen      endpoint.Address
	CertFiles   []tlsmgr.Pair // for TLS that is not self-signed
	TokenFile   string        // "" is the environment's token, else the minted one
	MetricsAddr string        // "" is no metrics
	DataDir     string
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
	if !o.Listen.TLS && !endpoint.IsLoopback(s.socket.Addr().String()) {
		log.Warn("the token and the data cross the network unencrypted; add ;tls to --listen unless a proxy in front ends TLS")
	}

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
	accept(ctx, s.socket, log, func(conn *net.TCPConn) {
		_ = s.host.ServeConn(ctx, conn) // it has logged the error
	})
	endDrain()
	return g.Wait()
}

func (s *server) load(o ServeOptions) (err error) {
	if o.Host.TLS, err = s.loadCertificates(o); err != nil {
		return err
	}
	// The token exists before the port does, for a client that is waiting for both.
	secret, err := givenToken(o.TokenFile)
	if err == nil && secret == (token{}) {
		secret, err = mintedToken(o.DataDir)
	}
	if err != nil {
		return err
	}
	o.Host.Token, s.tokenFrom = secret.value, secret.source
	if o.MetricsAddr != "" {
		s.counts = metrics.New(o.Host.Version)
		s.counts.Certificates(s.certs, s.selfSigned)
		o.Host.Observer = s.counts.Host()
	}
	if s.host, err = channel.NewHost(o.Host); err != nil {
		return OptionError{err}
	}
	return nil
}

func (s *server) loadCertificates(o ServeOptions) (_ *tls.Config, err error) {
	switch {
	case !o.Listen.TLS:
		return nil, nil
	case !o.Listen.SelfSigned:
		if s.certs, err = tlsmgr.New(tlsmgr.Options{Files: o.CertFiles, Logger: s.log}); err != nil {
			return nil, fmt.Errorf("%w\n--tls-cert and --tls-key must be a PEM certificate and its key", err)
		}
		return &tls.Config{GetCertificate: s.certs.GetCertificate}, nil
	case o.DataDir == "":
		return nil, errNoDataDir
	}
	if s.selfSigned, err = tlsmgr.SelfSigned(o.DataDir); err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{*s.selfSigned}}, nil
}

func (s *server) bind(o ServeOptions) (err error) {
	if err := systemd.CheckAllNamed([]string{o.Listen.Addr, o.MetricsAddr}); err != nil {
		return err
	}
	if s.socket, err = endpoint.Listen(o.Listen.Addr); err != nil {
		return fmt.Errorf("%w\nname another address with --listen", err)
	}
	if s.metricsPort, err = endpoint.BindHTTP("metrics", o.MetricsAddr); err != nil {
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
	if err := host.ServeStream(ctx, openStdio()); !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil // the client left
}
