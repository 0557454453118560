package control

import (
	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/sink/http"
	"github.com/txco/txco/route/internal/sink/postgres"
)

// destinations has each kind of sink.
var destinations = map[string]sink.Open{
	"http":     http.Open,
	"postgres": postgres.Open,
}
