package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
)

// maxSendBytes is what fits in a request, once it is in base64.
const maxSendBytes = 47 << 20

type sendFlags struct {
	conn, value string
	hex         bool
	wait        time.Duration
}

func newSend(g *globals) *cobra.Command {
	var s sendFlags
	c := &cobra.Command{
		Use:   "send [TOPIC] [TEXT]",
		Short: "Send a message to a topic, or to one connection",
		Long: `Send TEXT and a newline to the members of TOPIC. With no TEXT, send stdin as it is.
Rules that asked for message events get it as @tcp.message instead.

It fails if nobody got it. A node of a fleet cannot know that, since it passes the
message on to the others.

With --wait, it prints the first answer as JSON: the value that a receiver's rules
then give @tcp.res.answer. It fails if nobody is there or answers in time, in a fleet too.`,
		Example: `  txco send lobby 'closing in 5 minutes'

  # A command, for the rules to spell for that device
  txco send d7 --json '{"do":"reboot"}'

  # A question, and the device's answer
  txco send d7 --json '{"do":"locate"}' --wait 10s

  # Bytes, to a connection that txco conns lists
  txco send --conn 5f0c1e2a9b3d4c01 --hex '7878 0501 0d0a'`,
	}
	f := c.Flags()
	f.StringVar(&s.value, "json", "", "send this JSON `value`, in place of TEXT")
	f.DurationVar(&s.wait, "wait", 0, "wait this long for an answer, and print it")
	prefixTwins(f, "SEND_") // TXCO_JSON is for the commands that print it
	f.StringVar(&s.conn, "conn", "", "send to this connection `ID`, in place of TOPIC")
	f.BoolVar(&s.hex, "hex", false, "TEXT is bytes in hex, and gets no newline")
	return remote(g, c, s.send)
}

func (s *sendFlags) send(c *cobra.Command, client *admin.Client, args []string) error {
	m, err := s.message(c, args)
	if err != nil {
		return err
	}
	if c.Flags().Changed("wait") {
		return s.call(c, client, m)
	}
	switch sent, err := client.Send(c.Context(), m); {
	case err != nil:
		return err
	case sent.Fleet:
		say(c, "sent to %s of this node, and passed on to the other nodes", plain.Count(sent.Count, "connection"))
	case sent.Count > 0:
		say(c, "sent to %s", plain.Count(sent.Count, "connection"))
	default:
		return admin.Nobody(m.Topic, m.Conn)
	}
	return nil
}

func (s *sendFlags) call(c *cobra.Command, client *admin.Client, m admin.Message) error {
	sent, err := client.Call(c.Context(), m, s.wait)
	if err != nil {
		return err
	}
	return printJSONLine(c, sent.Answer)
}

func (s *sendFlags) message(c *cobra.Command, args []string) (m admin.Message, err error) {
	m.Conn = s.conn
	if m.Conn == "" {
		if len(args) == 0 || args[0] == "" {
			return m, usagef("missing TOPIC; give one, or --conn")
		}
		m.Topic, args = args[0], args[1:]
	}
	isValue := s.value != "" || c.Flags().Changed("json")
	switch {
	case len(args) > 1:
		err = usagef("--conn takes the place of TOPIC; give only TEXT")
	case isValue && (len(args) > 0 || s.hex):
		err = usagef("--json takes the place of TEXT and --hex; give one of them")
	case isValue && !json.Valid([]byte(s.value)):
		err = usagef(`--json takes JSON, such as '{"do":"reboot"}'`)
	case isValue:
		m.Value = json.RawMessage(s.value)
	case s.hex:
		m.Data = plain.Unhex(strings.Join(args, ""))
		if m.Data == nil {
			err = usagef("with --hex, TEXT is pairs of hex digits, such as '7878 0d0a'")
		}
	case len(args) > 0:
		m.Data = []byte(args[0] + "\n")
	default:
		m.Data, err = readMessage(c.InOrStdin())
	}
	return m, err
}

func readMessage(stdin io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stdin, maxSendBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) == 0:
		return nil, errors.New("stdin is empty; give TEXT, or pipe the message in")
	case len(data) > maxSendBytes:
		return nil, fmt.Errorf("stdin holds over %d MiB; send less at once", maxSendBytes>>20)
	}
	return data, nil
}
