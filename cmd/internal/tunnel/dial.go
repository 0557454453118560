package tunnel

import (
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
	defer host.close()

	conn, err := host.dial(destination)
	if err == nil {
		defer context.AfterFunc(ctx, conn.Reset)()
		if err = conn.Join(openStdio()); err == nil {
			return nil
		}
		err = fmt.Errorf("%s: %w", destination, err)
	}
	host.giveUp(err) // nothing is left to deliver
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}
