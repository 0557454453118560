package txcl

import (
	"time"

	"github.com/txco/txco/route/internal/txcl/builtin"
)

// Sink is a compiled SINK, with its defaults filled in. The store keeps it as JSON, so that is a
// stored format. It holds no secret, only their names.
type Sink struct {
	Name   string `json:"name"`
	Stream string `json:"stream"`
	// Kind is "http", "postgres", "mqtt" or "kafka", whichever of its schemes the URL has.
	Kind string `json:"kind"`
	// URL may be a bare scheme, such as "postgres://", if Secrets has one to replace it.
	URL     string        `json:"url"`
	Batch   int           `json:"batch"` // the most records in one
	Timeout time.Duration `json:"timeout"`
	Secrets SinkSecrets   `json:"secrets"`

	// For HTTP.
	Format  string       `json:"format,omitempty"` // "array", "lines" or "single"
	Headers []SinkHeader `json:"headers,omitempty"`

	// For PostgreSQL.
	Table  string   `json:"table,omitempty"`
	Column string   `json:"column,omitempty"`
	Upsert []string `json:"upsert,omitempty"`

	// For MQTT and Kafka.
	Topic  string   `json:"topic,omitempty"`
	Retain bool     `json:"retain,omitempty"`
	Key    []string `json:"key,omitempty"` // a path within a record
}

// SinkSecrets names the secrets that a Sink uses, or else has them, where a Destination is opened.
type SinkSecrets struct {
	URL        string `json:"url,omitempty"`
	Password   string `json:"password,omitempty"`
	CA         string `json:"ca,omitempty"`          // in PEM
	ClientCert string `json:"client_cert,omitempty"` // in PEM, with its key
	Sign       string `json:"sign,omitempty"`
}

// SinkHeader is a header of an HTTP sink's requests.
type SinkHeader struct {
	Name string `json:"name"`
	// Text is its value or, with a Secret, the format in which {} stands for that.
	Text   string `json:"text"`
	Secret string `json:"secret,omitempty"`
}

// SinkKind returns the Kind of a Sink whose URL has a scheme, in lower case, or "" if there is none.
func SinkKind(scheme string) string {
	if kind := builtin.LookupSinkKind(scheme); kind != nil {
		return kind.Name
	}
	return ""
}
