package logging

import (
	"fmt"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/journal"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
)

// stderrIsJournal reports whether systemd's journal reads stderr.
var stderrIsJournal = sync.OnceValue(func() bool {
	is, _ := journal.StderrIsJournalStream() // false if it cannot tell
	return is
})

// WithPriority returns text for stderr. If the journal reads that, each line begins with its
// priority, which the journal takes off. A line with none counts as info.
func WithPriority(level zapcore.Level, text string) string {
	if level == zapcore.InfoLevel || !stderrIsJournal() {
		return text
	}
	priority := journal.PriErr
	switch level {
	case zapcore.DebugLevel:
		priority = journal.PriDebug
	case zapcore.WarnLevel:
		priority = journal.PriWarning
	}
	var marked strings.Builder
	for line := range strings.Lines(text) {
		fmt.Fprintf(&marked, "<%d>%s", priority, line)
	}
	return marked.String()
}

// journalEncoder gives each entry its priority.
type journalEncoder struct{ zapcore.Encoder }

func (e journalEncoder) Clone() zapcore.Encoder { return journalEncoder{e.Encoder.Clone()} }

func (e journalEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	encoded, err := e.Encoder.EncodeEntry(entry, fields)
	if err != nil {
		return nil, err
	}
	text := WithPriority(entry.Level, encoded.String())
	encoded.Reset()
	encoded.AppendString(text)
	return encoded, nil
}
