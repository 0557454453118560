// Package logging builds a daemon's log, and the place where its usage lines go.
package logging

import (
	"bytes"
	"io"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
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

// Logs are a daemon's outputs.
type Logs struct {
	// Logger never waits for stderr. It drops lines when the reader is far behind.
	Logger *zap.Logger

	// Usage takes usage lines as JSON, or is nil if they are off. It waits for its reader and
	// drops nothing, whatever Options.Level is.
	Usage io.Writer

	queue     *Queue
	usageFile *usageFile // may be nil
}

// Open starts logging to stderr. The caller must Close the Logs.
func Open(o Options) (_ *Logs, err error) {
	console := o.Format == Console || o.Format == "" && term.IsTerminal(int(os.Stderr.Fd()))
	stderr := &stream{out: os.Stderr}
	l := new(Logs)
	switch {
	case strings.EqualFold(o.Usage, UsageOff):
	case o.Usage != "":
		l.usageFile, err = openUsageFile(o.Usage)
		if err != nil {
			return nil, err
		}
		l.Usage = l.usageFile
	case console:
		l.Usage = consoleUsage{newLogger(stderr, true, zapcore.InfoLevel).Core()}
	default:
		l.Usage = stderr
	}
	l.queue = NewQueue(stderr, func(dropped uint64) []byte {
		var line bytes.Buffer
		newLogger(&line, console, zapcore.WarnLevel).Warn("log lines were dropped: stderr did not take them", zap.Uint64("lines", dropped))
		return line.Bytes()
	})
	l.Logger = newLogger(l.queue, console, o.Level)
	return l, nil
}

// Dropped returns how many of Logger's lines have been dropped.
func (l *Logs) Dropped() uint64 { return l.queue.dropped.Load() }

// Reopen follows the usage file's name, if there is one, to a new file. If that
// cannot be opened, the old one is kept.
func (l *Logs) Reopen() error {
	if l.usageFile == nil {
		return nil
	}
	return l.usageFile.reopen()
}

// Close gives stderr a short time to take the last lines, and closes the usage file.
func (l *Logs) Close() error {
	l.queue.Close()
	if l.usageFile == nil {
		return nil
	}
	return l.usageFile.close()
}

func newLogger(out io.Writer, console bool, level zapcore.Level) *zap.Logger {
	config := zapcore.EncoderConfig{
		LevelKey:       "level",
		TimeKey:        "ts",
		MessageKey:     "msg",
		EncodeLevel:    zapcore.LowercaseLevelEncoder,
		EncodeTime:     encodeUTC,
		EncodeDuration: zapcore.StringDurationEncoder,
	}
	encoder := zapcore.NewJSONEncoder(config)
	if console {
		config.EncodeTime = zapcore.TimeEncoderOfLayout("15:04:05.000")
		config.ConsoleSeparator = "  "
		encoder, out = zapcore.NewConsoleEncoder(config), terminal{out}
	}
	if stderrIsJournal() {
		encoder = journalEncoder{encoder}
	}
	core := zapcore.NewCore(encoder, zapcore.AddSync(out), level)
	// A failure to write to stderr has nowhere to be reported.
	return zap.New(core, zap.ErrorOutput(zapcore.AddSync(io.Discard)))
}

func encodeUTC(t time.Time, enc zapcore.PrimitiveArrayEncoder) {
	enc.AppendString(t.UTC().Format("2006-01-02T15:04:05.000Z"))
}
