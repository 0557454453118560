package listener

import (
	"context"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/listener/tcp"
)

func TestAHPKeepsTheKernelsQueueShort(t *testing.T) {
	t.Parallel()
	limit := make(chan int, 1)
	n := start(t, setup{custom: func(ctx context.Context, rc tcp.RoutedConn) error {
		return must(channel.NewHost(channel.HostOptions{})).With(channel.ConnOptions{Admit: func(string) error {
			return rc.Conn.(*stream).Control(func(fd uintptr) {
				limit <- must(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT))
			})
		}}).ServeConn(ctx, rc.Conn)
	}})
	n.push("shop/_custom", `EMIT .nothing = 1`)
	n.dial().send(upgradeRequest)
	if got := await(t, limit); got != 128<<10 {
		t.Errorf("TCP_NOTSENT_LOWAT is %d", got)
	}
}
