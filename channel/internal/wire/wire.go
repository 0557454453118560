// Package wire owns how AHP messages are spelt: their names and error codes,
// their size in a window, and reading and writing their JSON.
package wire

import (
	"encoding/json"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// Requests.
const (
	Initialize = "initialize"
	Reconnect  = "reconnect"
	Ping       = "ping"
	Create     = "createTcpConnection"
	Subscribe  = "subscribe"
	// Relink is txco's own. The protocol leaves names that begin with x- to implementations.
	Relink = "x-txco/relink"
)

// Notifications. Credit, Reset and Unsubscribe do not count against a window.
const (
	Snapshot    = "channel/snapshot"
	Frame       = "channel/frame" // data: a piece of a message's text; final
	Data        = "tcp/data"      // data: base64
	EOF         = "tcp/eof"
	Credit      = "channel/credit" // consumedBytes: a running total
	Reset       = "tcp/reset"
	Unsubscribe = "unsubscribe"
)

// Channel URIs.
const (
	Root      = "ahp-root://"
	TCPScheme = "ahp-tcp:"
)

// Error codes.
const (
	ParseError         = -32700
	InvalidRequest     = -32600
	MethodNotFound     = -32601
	InvalidParams      = -32602
	UnsupportedVersion = -32005
	NotFound           = -32008
	PermissionDenied   = -32009
	AlreadyExists      = -32010
	OpenFailed         = -32012
)

// MinFrameBytes is the lowest frame limit that a peer may set.
const MinFrameBytes = 1024

// MaxMessageBytes bounds the text of one message, whole or joined from
// fragments. The bound is txco's own.
const MaxMessageBytes = 16 << 20

// Limits bound one direction of a channel, in the bytes that Size counts.
type Limits struct {
	Window int64 `json:"windowBytes"`
	Frame  int64 `json:"maximumFrameBytes"`
}

// Size returns what a message's text counts against a window: two bytes for
// each UTF-16 code unit.
func Size(text []byte) int64 {
	var units int64
	for i := 0; i < len(text); units++ {
		if text[i] < utf8.RuneSelf {
			i++
			continue
		}
		r, width := utf8.DecodeRune(text[i:])
		i, units = i+width, units+int64(utf16.RuneLen(r)-1)
	}
	return 2 * units
}

// Error is a JSON-RPC error.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Errorf returns an Error.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%.200q (code %d)", e.Message, e.Code) }
