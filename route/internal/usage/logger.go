package usage

import (
	"bytes"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// loggerWriter hands usage lines to a logger, so that it too is behind the backlog.
// It writes to the core, which samples nothing and reports a failure.
type loggerWriter struct {
	core zapcore.Core
	name string
}

func (w loggerWriter) Write(lines []byte) (n int, err error) {
	if !w.core.Enabled(zapcore.InfoLevel) {
		return len(lines), nil
	}
	for line := range bytes.Lines(lines) {
		err = w.log(gjson.ParseBytes(line))
		if err != nil {
			break
		}
		n += len(line)
	}
	return n, err
}

func (w loggerWriter) log(line gjson.Result) error {
	entry := zapcore.Entry{Level: zapcore.InfoLevel, LoggerName: w.name, Message: "usage"}
	var fields []zap.Field
	for key, v := range line.ForEach {
		switch {
		case key.Str == "level", key.Str == "msg":
		case key.Str == "ts":
			entry.Time = v.Time().Local()
		case v.Type == gjson.Number:
			fields = append(fields, zap.Int64(key.Str, v.Int()))
		default:
			fields = append(fields, zap.String(key.Str, v.Str))
		}
	}
	return w.core.Write(entry, fields)
}
