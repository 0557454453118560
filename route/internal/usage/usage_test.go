package usage

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/txco/txco/route/internal/envelope"
)

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestALineIsWrittenSoonAndAsZapWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := make(lines, 1)
		encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
			MessageKey: "msg", LevelKey: "level", EncodeLevel: zapcore.LowercaseLevelEncoder,
			TimeKey: "ts", EncodeTime: func(t time.Time, e zapcore.PrimitiveArrayEncoder) { e.AppendString(t.UTC().Format(timeLayout)) },
		})
		ran := envelope.Now()
		logger := zap.New(zapcore.NewCore(encoder, zapcore.AddSync(out), zap.InfoLevel))
		entry := logger.Check(zap.InfoLevel, "usage")
		entry.Time = ran.Time()
		entry.Write(zap.String("rid", "ab-7"), zap.String("conn", "ab"), zap.String("tenant", "t"), zap.String("stack", `s"`),
			zap.String("src", "tcp"), zap.String("status", "ok"), zap.Int("fuel", 20), zap.Int("duration_us", 3))
		want := <-out

		start, log := time.Now(), Open(out, zap.NewNop())
		defer log.Close()
		account := log.Account(&envelope.Conn{ID: "ab", Tenant: "t", Stack: `s"`}, new(Share))
		account.Add(ran, "tcp", &Runs{Seq: 7, Count: 1, Status: "ok", Fuel: 20, Duration: 3 * time.Microsecond})
		if got := <-out; got != want || time.Since(start) > 250*time.Millisecond {
			t.Errorf("after %v: %q, want %q", time.Since(start), got, want)
		}
	})
}

func TestRunsThatAreAlikeDifferOnlyInTheirIDs(t *testing.T) {
	account := Account{conn: &envelope.Conn{ID: "ab"}, middle: []byte(" ")}
	for first := range uint64(1100) {
		for _, count := range []int{1, 2, 11, 64} {
			var want string
			for i := range uint64(count) {
				want += fmt.Sprintf("ab-%d 20,\"duration_us\":0}\n", first+i)
			}
			if got := account.appendLines(nil, nil, &Runs{Seq: first, Count: count, Fuel: 20}); string(got) != want {
				t.Fatalf("got\n%swant\n%s", got, want)
			}
		}
	}
}
