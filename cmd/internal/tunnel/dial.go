package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Dial joins standard input and output to destination. It returns nil only if
// both directions ended in good order.
func Dial(ctx context.Context, o RemoteOptions, destination string) error {
	host, err := connect(ctx, o)
	if err != nil {
		return err
	}
	err = joinStdio(host, destination)
	if err != nil {
		host.giveUp(err) // nothing is left to deliver
	}
	err = cmp.Or(err, host.close())
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func joinStdio(host *remote, destination string) error {
	conn, err := host.dial(destination)
	if err != nil {
		return err
	}
	defer context.AfterFunc(host.alive, conn.Reset)()
	if err := conn.Join(openStdio()); err != nil {
		return fmt.Errorf("%s: %w", destination, err)
	}
	return nil
}
