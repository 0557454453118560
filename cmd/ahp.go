package cmd

import (
	"context"
	"errors"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/tunnel"
)

func newAHP(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "ahp",
		Short: "Reach ports on another machine through a tunnel",
		Long: `Carry TCP connections over one WebSocket, or over a command's standard input and
output, as channels of the Agent Host Protocol. The host runs where the ports
are; forward and dial are its clients.`,
		Example: `  # Where the dev server runs
  txco ahp serve

  # In another terminal: local port 8080 now leads to the host's port 3000
  txco ahp forward ws://127.0.0.1:8765 -L 8080:localhost:3000`,
	}
	return holding(c, newAHPServe(g), newAHPForward(g), newAHPDial(g))
}

// ahpFlags are the flags that every ahp command has.
type ahpFlags struct {
	limits channel.Limits
	logs   logging.Options
}

// add must come after the command's own flags, whose twins it names.
func (a *ahpFlags) add(f *pflag.FlagSet, logLevel string) {
	l, d := &a.limits, channel.DefaultLimits()
	f.SortFlags = false
	f.IntVar(&l.MaxChannels, "max-channels", d.MaxChannels, "connections that one client may have open")
	f.Int64Var(&l.WindowBytes, "window-bytes", d.WindowBytes, "most in flight in one direction of a connection; 8 bytes carry 3 of data")
	f.Int64Var(&l.MaxFrameBytes, "max-frame-bytes", d.MaxFrameBytes, "largest message of data, counted as the window is")
	f.Int64Var(&l.MaxBufferBytes, "max-buffer-bytes", d.MaxBufferBytes, "memory for all of one client's connections together")
	f.DurationVar(&l.ConnectTimeout, "connect-timeout", d.ConnectTimeout, "time for a handshake, for the host's dial, and to wait for the host")
	f.DurationVar(&l.LingerTimeout, "linger-timeout", d.LingerTimeout, "time for a finished connection to deliver its last data")
	f.DurationVar(&l.Keepalive, "keepalive", d.Keepalive, "silence after which the other end is taken for dead")
	prefixTwins(f, "AHP_")
	addLogFlags(f, &a.logs, logLevel)
}

// run calls do with a log, and a context that ends at SIGINT or SIGTERM.
func (a *ahpFlags) run(c *cobra.Command, do func(context.Context, *logging.Logs) error) (err error) {
	c.Flags().VisitAll(func(f *pflag.Flag) {
		if text := f.Value.String(); numberForms[f.Value.Type()] != "" && (text == "0" || text == "0s") && f.DefValue != "0" {
			err = usagef("--%s cannot be turned off; give more than 0", f.Name)
		}
	})
	if err != nil {
		return err
	}
	logs, err := logging.Open(a.logs)
	if err != nil {
		return err
	}
	defer logs.Close()
	stop, _, release := watchSignals()
	defer release()

	err = do(stop, logs)
	if _, ok := errors.AsType[tunnel.OptionError](err); ok {
		return usageError{err}
	}
	return err
}

// refuseTyped refuses flags that mode has no use for. Their twins may be set for
// the sake of another command, so those are let be.
func refuseTyped(c *cobra.Command, mode string, names ...string) error {
	for _, name := range names {
		if f := c.Flags().Lookup(name); f.Changed && os.Getenv(twin(f)) == "" {
			return usagef("--%s does not apply to %s", name, mode)
		}
	}
	return nil
}

// entries splits the values of a repeatable flag at commas and white space.
func entries(values []string) []string {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	return strings.FieldsFunc(strings.Join(values, ","), isSeparator)
}
