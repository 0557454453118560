//go:build !linux

package listener

// exchange makes Linux's system calls directly, so other systems have none.
type exchange struct {
	receive func(answer func([]byte) bool) ([]byte, error)
	offer   func(p []byte) (bool, error)
	send    func()
}

func newExchange(*conn) *exchange { return nil }
