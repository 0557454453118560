package control

import "github.com/txco/txco/route/internal/sink"

// destinations has each kind of sink.
var destinations = map[string]sink.Open{}
