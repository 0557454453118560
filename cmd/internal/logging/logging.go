// Package logging builds a daemon's log, and the place where its usage lines go.
package logging

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/plain"
)

// The formats of a log.
const (
	JSON    = "json"
	Console = "console"
)

// UsageOff is the Options.Usage that drops usage lines.
const UsageOff = "off"

// Options say what is logged and how.
type Options struct {
	Level  zapcore.Level
	Format string // JSON or Console; "" is Console on a terminal, else JSON
	Usage  string // a file, UsageOff, or "" to write usage lines with the rest
}

// Logs are a daemon's outputs. Nothing is sampled or buffered here, so a line
// that was logged has been written.
type Logs struct {
	Logger *zap.Logger

	// At most one of these is set. Neither depends on Options.Level.
	UsageWriter io.Writer
	UsageLogger *zap.Logger

	usageFile *os.File
}

// Open starts logging to stderr.
func Open(o Options) (*Logs, error) {
	console := o.Format == Console || o.Format == "" && term.IsTerminal(int(os.Stderr.Fd()))
	l := &Logs{Logger: newLogger(console, o.Level)}
	switch {
	case strings.EqualFold(o.Usage, UsageOff):
	case o.Usage != "":
		f, err := os.OpenFile(o.Usage, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, fmt.Errorf("--usage-log: %w; name a file in a folder that exists and can be written, or %q", err, UsageOff)
		}
		l.usageFile, l.UsageWriter = f, f
	case console:
		l.UsageLogger = newLogger(true, zapcore.InfoLevel)
	default:
		l.UsageWriter = os.Stderr
	}
	return l, nil
}

// Close closes the usage file, if there is one.
func (l *Logs) Close() error {
	if l.usageFile == nil {
		return nil
	}
	return l.usageFile.Close()
}

func newLogger(console bool, level zapcore.Level) *zap.Logger {
	config := zapcore.EncoderConfig{
		LevelKey:       "level",
		TimeKey:        "ts",
		MessageKey:     "msg",
		EncodeLevel:    zapcore.LowercaseLevelEncoder,
		EncodeTime:     encodeUTC,
		EncodeDuration: zapcore.StringDurationEncoder,
	}
	core := zapcore.NewCore(zapcore.NewJSONEncoder(config), os.Stderr, level)
	if console {
		config.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
		config.ConsoleSeparator = "  "
		core = zapcore.NewCore(zapcore.NewConsoleEncoder(config), terminal{os.Stderr}, level)
	}
	// A failure to write to stderr has nowhere to be reported.
	return zap.New(core, zap.ErrorOutput(zapcore.AddSync(io.Discard)))
}

func encodeUTC(t time.Time, enc zapcore.PrimitiveArrayEncoder) {
	enc.AppendString(t.UTC().Format("2006-01-02T15:04:05.000Z"))
}

// terminal escapes the control characters that zap lets through, since a
// client chooses some of what is logged.
type terminal struct{ zapcore.WriteSyncer }

func (t terminal) Write(line []byte) (int, error) {
	if _, err := io.WriteString(t.WriteSyncer, plain.Text(string(line))); err != nil {
		return 0, err
	}
	return len(line), nil
}
