package logging

import (
	"bytes"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// consoleUsage rewrites usage lines, which come as JSON, in the console's format. It writes
// to a logger's core, because that reports a failure.
type consoleUsage struct{ core zapcore.Core }

func (w consoleUsage) Write(lines []byte) (n int, err error) {
	for line := range bytes.Lines(lines) {
		err = w.log(gjson.ParseBytes(line))
		if err != nil {
			break
		}
		n += len(line)
	}
	return n, err
}

func (w consoleUsage) log(line gjson.Result) error {
	entry := zapcore.Entry{Level: zapcore.InfoLevel, Message: "usage"}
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
