package cmd

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/control"
)

func newSinks(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "sinks",
		Short: "Show how far each sink has delivered, and move it",
		Long: `A sink delivers a stream's records to a destination. A stack declares it with SINK.

POSITION is that of the last record that it is done with. PENDING counts the records
that it has yet to deliver, and OLDEST is the age of the first. REJECTED counts those
that it has set aside because the destination refused them. A long answer in ERROR is
cut short, and --json has more of it.`,
		Example: `  txco sinks

  # The sinks that are behind
  txco sinks --json | jq '.[] | select(.pending > 0)'`,
	}
	const none = `no sinks; declare one in a stack's file, such as: SINK api WITH stream = "events" EXEC "https://example.com/events"`
	remoteTable(g, c, (*admin.Client).Sinks, none, "TENANT NAME STACK STREAM STATE POSITION PENDING OLDEST REJECTED ERROR", sinkRow)
	c.Args = subcommand
	c.AddCommand(newSinksRejected(g), newSinksRetry(g), newSinksRewind(g), newSinksSkip(g), newSinksPause(g), newSinksResume(g))
	return c
}

func sinkRow(s control.Sink) []string {
	age := choose(s.Oldest.IsZero(), "", max(time.Since(s.Oldest), 0).Round(time.Second).String())
	return []string{s.Tenant, s.Name, s.Stack, s.Stream, string(s.State), decimal(s.Position), decimal(s.Pending), age, decimal(s.Rejected), shortAnswer(s.Error)}
}

// shortAnswer cuts what an HTTP destination said, which can be a whole page. The cause and the fix come before that, and stay whole.
func shortAnswer(message string) string {
	const quoteMark = "It said: "
	cause, quote, found := strings.Cut(message, quoteMark)
	if !found {
		return message
	}
	return cause + quoteMark + shorten(quote, 80)
}

// onSink is remote for a command whose operand is a sink.
func onSink(g *globals, c *cobra.Command, run func(c *cobra.Command, client admin.SinkClient, asJSON bool) error) *cobra.Command {
	stack := c.Flags().String("stack", "", "the sink's `stack`, if several have a sink of this name")
	asJSON := jsonFlag(c)
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		return run(c, client.Sink(args[0], stackArg(*stack)), *asJSON)
	})
}

// noteIfResting says why a sink that has been given records to send does not send them.
func noteIfResting(c *cobra.Command, s control.Sink) {
	if s.State == control.SinkPaused {
		remark(c, "note: it is paused, and sends nothing until `txco sinks resume %s`", s.Name)
	}
	if s.State == control.SinkSuspended {
		remark(c, "note: it sends nothing while its tenant is suspended")
	}
}

func newSinksRejected(g *globals) *cobra.Command {
	return onSink(g, &cobra.Command{
		Use:   "rejected SINK",
		Short: "List the records that a sink has set aside",
		Long: `List the records that a sink's destination has refused, each with the answer. They
are kept, and count against the tenant's streams, until a retry delivers them or a
skip gives them up.`,
		Example: `  txco sinks rejected db

  # With long values and answers whole
  txco sinks rejected db --json`,
	}, func(c *cobra.Command, client admin.SinkClient, asJSON bool) error {
		const none = "no records are set aside; `txco sinks` shows any that are pending"
		return printSequence(c, asJSON, client.Rejected(c.Context()), none, "POSITION TIME VALUE ANSWER", func(r control.Rejected) []string {
			return []string{decimal(r.Position), localTime(r.Time), shortValue(r.Value), shortAnswer(r.Answer)}
		})
	})
}

func newSinksRetry(g *globals) *cobra.Command {
	return onSink(g, &cobra.Command{
		Use:     "retry SINK",
		Short:   "Send a sink's rejected records again",
		Long:    "Send again the records that a sink has set aside. Any that are refused again stay aside.",
		Example: "  txco sinks retry db",
	}, func(c *cobra.Command, client admin.SinkClient, asJSON bool) error {
		s, err := client.Retry(c.Context())
		if err != nil {
			return err
		}
		if s.Rejected == 0 {
			return printResult(c, asJSON, s, "%s has set no records aside; it retries pending ones by itself", s.Name)
		}
		defer noteIfResting(c, s)
		return printResult(c, asJSON, s, "%s will send %s again; `txco sinks` shows how that goes", s.Name, countRecords(s.Rejected))
	})
}

func newSinksRewind(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "rewind SINK",
		Short: "Send a sink's stream again from some record on",
		Long: `Have a sink send its stream again from some record on. The destination does not take
these records for repeats.

A time is a day or an RFC 3339 time, in UTC unless it says otherwise, or else how
long ago, such as 90m or 7d.`,
		Example: `  # From the record at position 1200
  txco sinks rewind db --to 1200

  # The last two hours
  txco sinks rewind db --to 2h`,
	}
	var to control.RewindTo
	parsedVar(c.Flags(), &to, parseRewindTo, "to", "", "the `position` or time of the first record to send again")
	_ = c.RegisterFlagCompletionFunc("to", cobra.NoFileCompletions) // fails only for a flag that has one
	return onSink(g, c, func(c *cobra.Command, client admin.SinkClient, asJSON bool) error {
		if !c.Flags().Changed("to") {
			return usagef("missing --to: give the position or time of the first record to send again")
		}
		s, err := client.Rewind(c.Context(), to)
		if err != nil {
			return err
		}
		defer noteIfResting(c, s)
		return printResult(c, asJSON, s, "%s goes on from position %d, with %s pending", s.Name, s.Position+1, countRecords(s.Pending))
	})
}

func parseRewindTo(text string) (control.RewindTo, error) {
	if position, err := strconv.ParseInt(text, 10, 64); err == nil {
		if position < 1 {
			return control.RewindTo{}, errors.New("positions begin at 1")
		}
		return control.RewindTo{Position: position}, nil
	}
	at, err := parseMoment(text)
	if err != nil {
		return control.RewindTo{}, fmt.Errorf("%q is neither a position nor a time; for a time, %w", text, err)
	}
	return control.RewindTo{Time: at}, nil
}

func newSinksSkip(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "skip SINK",
		Short: "Give up a sink's undelivered records",
		Long: `Give up the records that a sink has yet to deliver, and those that it has set aside.
It goes on with the stream's next record. For a minute, a push or a delete may then
remove the sink even if more have come.`,
		Example: `  txco sinks skip db

  # In a script
  txco sinks skip db --yes`,
	}
	confirm := confirmation(c, "skip", "skipped")
	return onSink(g, c, func(c *cobra.Command, client admin.SinkClient, asJSON bool) error {
		s, err := client.Get(c.Context())
		if err != nil {
			return err
		}
		lost := fmt.Sprintf("%s pending and %d set aside, so that sink %s of %s never delivers them", countRecords(s.Pending), s.Rejected, s.Name, s.Stack)
		if err := confirm(s.Name, lost); err != nil {
			return err
		}
		skipped, err := client.Skip(c.Context())
		if err != nil {
			return err
		}
		return printResult(c, asJSON, skipped, "%s has skipped %s, and is at position %d", s.Name, countRecords(skipped.Skipped), skipped.Position)
	})
}

func newSinksPause(g *globals) *cobra.Command {
	return onSink(g, &cobra.Command{
		Use:   "pause SINK",
		Short: "Stop a sink from delivering",
		Long: `Stop a sink from delivering, until it is resumed. Its records are kept meanwhile, so
once they fill the tenant's streams, appends fail.`,
		Example: "  txco sinks pause db",
	}, func(c *cobra.Command, client admin.SinkClient, asJSON bool) error {
		s, err := client.Pause(c.Context())
		if err != nil {
			return err
		}
		return printResult(c, asJSON, s, "paused %s; its records are kept until `txco sinks resume %[1]s`", s.Name)
	})
}

func newSinksResume(g *globals) *cobra.Command {
	return onSink(g, &cobra.Command{
		Use:     "resume SINK",
		Short:   "Let a paused sink deliver again",
		Example: "  txco sinks resume db",
	}, func(c *cobra.Command, client admin.SinkClient, asJSON bool) error {
		s, err := client.Resume(c.Context())
		if err != nil {
			return err
		}
		defer noteIfResting(c, s)
		return printResult(c, asJSON, s, "resumed %s, with %s pending", s.Name, countRecords(s.Pending))
	})
}
