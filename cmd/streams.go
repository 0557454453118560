package cmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
)

func newStreams(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "streams",
		Short: "List, read and delete streams",
		Long: `A stream is a tenant's ordered log of JSON values. Rules add to it with
txco://stream/append, and it exists from its first record.`,
		Example: `  txco streams
  txco streams read positions --follow`,
	}
	const none = `no streams; a rule makes one with: WITH stream = "events", value = @client.json EXEC "txco://stream/append"`
	remoteTable(g, c, (*admin.Client).Streams, none, "TENANT NAME RECORDS LAST BYTES OLDEST NEWEST", streamRow)
	c.Args = subcommand
	c.AddCommand(newStreamsRead(g), newStreamsDelete(g))
	return c
}

func streamRow(s control.Stream) []string {
	return []string{
		s.Tenant, s.Name, decimal(s.Records), decimal(s.Last), decimal(s.Bytes),
		choose(s.Oldest.IsZero(), "", localTime(s.Oldest)), choose(s.Newest.IsZero(), "", localTime(s.Newest)),
	}
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func countRecords(n int64) string { return plain.Count(int(n), "record") }

// findStream returns a stream of the client's tenant, or nil.
func findStream(ctx context.Context, client *admin.Client, name string) (*control.Stream, error) {
	streams, err := client.Streams(ctx)
	if i := slices.IndexFunc(streams, func(s control.Stream) bool { return s.Name == name }); i >= 0 {
		return &streams[i], nil
	}
	return nil, err
}

func newStreamsRead(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "read STREAM",
		Short: "Print a stream's records",
		Long: `Print the values that a stream keeps, the oldest first, each as a line of JSON.
Reading removes nothing, and does not keep a record past its retention.`,
		Example: `  # What there is, and then each record as it comes
  txco streams read positions --follow

  # With positions and times, from where an earlier read ended
  txco streams read positions --after 1200 --json`,
	}
	var o control.ReadOptions
	f := c.Flags()
	f.Int64Var(&o.After, "after", 0, "print only the records after this `position`")
	f.StringVar(&o.Epoch, "epoch", "", "the `epoch` that --after counts in; the read fails if that has changed")
	f.BoolVarP(&o.Follow, "follow", "f", false, "wait for more records, or for the first")
	asJSON := f.Bool("json", false, "print a line of {position, time, value} for each record")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		p := &recordPrinter{c: c, asJSON: *asJSON, last: o.After}
		if o.Follow {
			return followStream(c, client, args[0], o, p)
		}
		err := client.ReadStream(c.Context(), args[0], o, p.print)
		if err == nil && p.last == o.After {
			remark(c, "%s keeps no records%s; --follow waits for more", args[0], choose(o.After == 0, "", " after "+decimal(o.After)))
		}
		return withWayOn(err)
	})
}

// followStream prints a stream's records until it is interrupted or cut off.
func followStream(c *cobra.Command, client *admin.Client, name string, o control.ReadOptions, p *recordPrinter) error {
	stream, err := findStream(c.Context(), client, name)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted(c)
	defer stop()
	defer exitIfStuck(ctx, time.Second)()
	if stream == nil && o.After == 0 && o.Epoch == "" && control.IsStreamName(name) { // or else the read is refused
		remark(c, "there is no stream %s yet; waiting for its first record, and Ctrl-C stops", name)
	}
	err = client.ReadStream(ctx, name, o, p.print)
	if ctx.Err() != nil {
		return nil
	}
	return withWayOn(err)
}

// withWayOn adds to the error of a read that was cut off how to go on.
func withWayOn(err error) error {
	if cut, ok := errors.AsType[admin.CutOffError](err); ok {
		return fmt.Errorf("%w\nto go on, run this again with --after %d --epoch %s", err, cut.Rest.After, cut.Rest.Epoch)
	}
	return err
}

// recordPrinter prints records, and tells of any that are missing between them.
type recordPrinter struct {
	c      *cobra.Command
	asJSON bool
	last   int64 // the position before the next record, or 0 if any will do
}

func (p *recordPrinter) print(r control.Record) error {
	if p.last > 0 && r.Position > p.last+1 {
		remark(p.c, "note: missed positions %d to %d, which the stream no longer keeps", p.last+1, r.Position-1)
	}
	p.last = r.Position
	if p.asJSON {
		return printJSONLine(p.c, r)
	}
	return printJSONLine(p.c, r.Value)
}

func newStreamsDelete(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "delete STREAM",
		Short: "Delete a stream and its records",
		Long: `Delete a stream and its records, for good. It is refused while a sink still lacks
some. The next append makes the stream anew, and its positions begin again at 1.`,
		Example: `  txco streams delete positions

  # In a script
  txco streams delete positions --yes`,
	}
	confirm, asJSON := confirmation(c, "delete", "deleted"), jsonFlag(c)
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		stream, err := findStream(c.Context(), client, args[0])
		if err != nil {
			return err
		}
		if stream == nil {
			return fmt.Errorf("there is no stream %.140q; txco streams lists them", args[0])
		}
		if err := confirm(stream.Name, "the stream "+stream.Name+" and its "+countRecords(stream.Records)); err != nil {
			return err
		}
		if err := client.DeleteStream(c.Context(), stream.Name); err != nil {
			return err
		}
		return printResult(c, *asJSON, stream, "deleted %s", stream.Name)
	})
}
