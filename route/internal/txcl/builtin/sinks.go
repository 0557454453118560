package builtin

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/value"
)

// SinkKind is an entry of the table: something that a SINK can deliver to. The packages under sink have its code.
type SinkKind struct {
	Name    string // as it is stored
	Title   string // as people write it
	Schemes []string
	Example string // a URL
	// Parameters are all that its URL's query may have. Nil allows any.
	Parameters []string
	// Options are those besides CommonSinkOptions. The name of one that takes a secret has two keys, as in "secrets.url".
	Options []Param
	// Batch is its default, if that is not DefaultSinkBatch.
	Batch int
}

// postgresBatch is larger than others, because with 500 records the transactions take half of the time.
const postgresBatch = 5000

// The defaults and limits of every sink.
const (
	DefaultSinkBatch   = 500
	MaxSinkBatch       = 10_000
	DefaultSinkTimeout = 30 * time.Second
)

// The types of sinks' options.
var (
	BatchSize = &Type{Want: "a whole number from 1 to 10000", kinds: null, accepts: func(v value.Value) bool {
		n, whole := WholeOption(v)
		return whole && 1 <= n && n <= MaxSinkBatch
	}}
	SinkTimeout = &Type{Want: `milliseconds, such as 2000, or a duration, such as "2s", of up to "10m"`, kinds: null, accepts: func(v value.Value) bool {
		d, ok := Duration(v, time.Millisecond)
		return ok && 0 < d && d <= MaxTimeout
	}}
	// Secret is written below its option's name, as in secrets.url.secret = "NAME".
	Secret        = &Type{Want: `.secret = "NAME", where NAME is that of a secret which txco secrets set has stored`, accepts: namesSecret}
	SecretHeaders = &Type{Want: `each header as secrets.headers.NAME.secret = "KEY", and any .format beside it`, kinds: Object.kinds}

	TableName   = &Type{Want: `a table's name, such as "positions"`, accepts: isSQLName}
	ColumnName  = &Type{Want: `a column's name, such as "record"`, accepts: isSQLName}
	ColumnNames = &Type{Want: `a list of different columns' names, such as ["id"]`, accepts: areSQLNames}
	MQTTTopic   = &Type{Want: `a topic, such as "fleet/{id}"`, Vet: vetMQTTTopic, kinds: String.kinds}
	KafkaTopic  = &Type{Want: `a topic, such as "positions"`, Vet: vetKafkaTopic, kinds: String.kinds}
	RecordPath  = &Type{Want: `a path within the record, in quotes, such as ".id"`, accepts: func(v value.Value) bool {
		return isPath(v) && !strings.HasPrefix(v.Text(), "@")
	}}
)

// CommonSinkOptions are those of every kind of sink.
var CommonSinkOptions = []Param{
	required("stream", StreamName, "The stream whose records it delivers"),
	option("batch", BatchSize, "The most records to send at once: 500 by default, 5,000 for PostgreSQL, and up to 10,000. A batch also ends at 1 MiB"),
	option("timeout", SinkTimeout, "How long a batch may take before it is tried again: milliseconds, or a duration such as `\"2s\"`. 30 seconds by default"),
	option("secrets.url", Secret, "A URL that replaces the `EXEC` string, which then needs only its scheme. It may hold a password"),
	option("secrets.password", Secret, "The password of the user that the URL names"),
	option("secrets.ca", Secret, "The certificates to trust instead of the system's, in PEM"),
	option("secrets.client_cert", Secret, "A client certificate and its key, in PEM"),
}

// PostgresParameters are those that a PostgreSQL sink's URL may have. None names a file or another host.
// The sink's own timeout takes the place of connect_timeout.
var PostgresParameters = []string{"application_name", "channel_binding", "connect_timeout", "options", "password", "search_path", "sslmode", "user"}

// SinkKinds holds every kind of sink.
var SinkKinds = []*SinkKind{
	{Name: "http", Title: "HTTP", Schemes: []string{"http", "https"}, Example: "https://example.com/records", Options: takes(
		option("format", choice("array", "lines", "single"), "`\"array\"`, the default, posts a JSON array, `\"lines\"` a line of JSON for each record, and `\"single\"` each record by itself"),
		option("headers", Headers, "`headers.NAME` is a header"),
		option("secrets.headers", SecretHeaders, "`secrets.headers.NAME.secret` names a secret to send in a header, and a `.format` beside it, such as `\"Bearer {}\"`, says how"),
		option("secrets.sign", Secret, "A key with which to sign each request, as Standard Webhooks do"),
	)},
	{Name: "postgres", Title: "PostgreSQL", Schemes: []string{"postgres", "postgresql"}, Example: "postgres://user@db.example.com/database", Parameters: PostgresParameters, Batch: postgresBatch, Options: takes(
		required("table", TableName, "The table that gets a row for each record"),
		option("column", ColumnName, "A column to put the whole record in. With none, each key goes to the column of its name"),
		option("upsert", ColumnNames, "A list of key columns. A record then updates the row that has its keys"),
	)},
	{Name: "mqtt", Title: "MQTT", Schemes: []string{"mqtt", "mqtts"}, Example: "mqtts://broker.example.com", Options: takes(
		required("topic", MQTTTopic, "The topic to publish to, in which `{id}` stands for that key of the record"),
		option("retain", Flag, "If true, the broker keeps each topic's last message for new subscribers"),
	)},
	{Name: "kafka", Title: "Kafka", Schemes: []string{"kafka", "kafkas"}, Example: "kafkas://broker.example.com:9093", Options: takes(
		required("topic", KafkaTopic, "The topic to produce to"),
		option("key", RecordPath, "A path string, such as `\".id\"`: the part of the record that is its key"),
	)},
}

// LookupSinkKind returns the kind of sink whose URL has a scheme, in lower case, or nil.
func LookupSinkKind(scheme string) *SinkKind {
	if i := slices.IndexFunc(SinkKinds, func(k *SinkKind) bool { return slices.Contains(k.Schemes, scheme) }); i >= 0 {
		return SinkKinds[i]
	}
	return nil
}

// AllOptions returns the kind's options, the common ones first.
func (k *SinkKind) AllOptions() []Param { return slices.Concat(CommonSinkOptions, k.Options) }

// Option returns an option of the kind, or nil.
func (k *SinkKind) Option(name string) *Param {
	options := k.AllOptions()
	if i := slices.IndexFunc(options, func(option Param) bool { return option.Name == name }); i >= 0 {
		return &options[i]
	}
	return nil
}

func namesSecret(v value.Value) bool {
	name := v.Get("secret")
	return len(v.Members()) == 1 && name.IsString() && IsName(name.Text())
}

func isSQLName(v value.Value) bool { return v.IsString() && isPrintable(v.Text()) }

func areSQLNames(v value.Value) bool {
	seen := map[string]bool{}
	for name := range v.Items() {
		if !isSQLName(name) || seen[name.Text()] {
			return false
		}
		seen[name.Text()] = true
	}
	return len(seen) > 0
}

// isPrintable reports whether a text has characters, all in UTF-8 and none a control character.
func isPrintable(text string) bool {
	return text != "" && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

var (
	topicKey   = regexp.MustCompile(`\{[^{}]+\}`)
	kafkaTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
)

func vetMQTTTopic(topic string) error {
	const longest = 1<<16 - 1
	switch fixed := topicKey.ReplaceAllString(topic, ""); {
	case !isPrintable(topic) || len(topic) > longest:
		return fmt.Errorf(`an MQTT topic is 1 to %d bytes of UTF-8 with no control character, such as "fleet/{id}"`, longest)
	case strings.ContainsAny(topic, "+#"):
		return errors.New(`the wildcards + and # are for subscribing; to publish to a topic for each device, name a key of the record, as in "fleet/{id}"`)
	case strings.Contains(topic, "{.") || strings.Contains(topic, "{@"):
		return errors.New(`a topic names a key of the record with no . or @ before it, as in "fleet/{id}"`)
	case strings.ContainsAny(fixed, "{}"):
		return errors.New(`each { in a topic needs a key of the record and then a }, as in "fleet/{id}"`)
	}
	return nil
}

func vetKafkaTopic(topic string) error {
	switch {
	case strings.Contains(topic, "{"):
		return errors.New(`a Kafka sink has one topic; to keep each device's records together, give it key = ".id"`)
	case !kafkaTopic.MatchString(topic) || topic == "." || topic == "..":
		return errors.New(`a Kafka topic is 1 to 249 letters, digits, _, . and -, such as "positions"`)
	}
	return nil
}
