package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/tlsmgr"
)

// OptionError is an option whose value package channel does not take.
type OptionError struct{ error }

// ServeOptions describe a host that listens on a port.
type ServeOptions struct {
	// Host needs a Logger. Serve fills in its Token and TLS.
	Host channel.HostOptions

	Listen            Listen
	CertFile, KeyFile string // for TLS that is not self-signed
	TokenFile         string // "" is the environment's token, else the minted one
	DataDir           string
}

// Serve runs a host until ctx ends, and returns once its clients are gone.
func Serve(ctx context.Context, o ServeOptions) (err error) {
	if o.Host.TLS, err = o.tlsConfig(); err != nil {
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
	o.Host.Token = secret.value
	host, err := channel.NewHost(o.Host)
	if err != nil {
		return OptionError{err}
	}
	ln, err := listen(o.Listen.Addr)
	if err != nil {
		return fmt.Errorf("%w\nname another address with --listen", err)
	}
	defer ln.Close()

	log := o.Host.Logger.With(zap.String("listener", "ahp"))
	log.Info("listening", zap.Stringer("addr", ln.Addr()), zap.Bool("tls", o.Listen.TLS), zap.String("token_from", secret.source))
	if !o.Listen.TLS && !ln.Addr().(*net.TCPAddr).IP.IsLoopback() {
		log.Warn("the token and the data cross the network unencrypted; add ;tls to --listen unless a proxy in front ends TLS")
	}
	o.Host.Logger.Info("ready")
	accept(ctx, ln, log, func(conn *net.TCPConn) {
		_ = host.ServeConn(ctx, conn) // it has logged the error
	})
	return nil
}

func (o ServeOptions) tlsConfig() (*tls.Config, error) {
	var cert *tls.Certificate
	var err error
	switch {
	case !o.Listen.TLS:
		return nil, nil
	case !o.Listen.SelfSigned:
		cert, err = readKeyPair(o.CertFile, o.KeyFile)
	case o.DataDir == "":
		err = errNoDataDir
	default:
		cert, err = tlsmgr.SelfSigned(o.DataDir)
	}
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{*cert}}, nil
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
