// Package lsp serves txcl to editors by the Language Server Protocol. It keeps the open files' text and
// converts positions; all that it knows of the language comes from route/lang.
package lsp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"slices"
	"sync"

	"github.com/sourcegraph/jsonrpc2"
)

const codeServerNotInitialized = -32002

// phase is how far a session has come.
type phase int

const (
	starting phase = iota
	running
	shutDown
)

// server answers one message at a time, in order. Beside that, publishDiagnostics lints.
type server struct {
	handlers []string
	changed  chan struct{} // holds a signal while the diagnostics are out of date

	// Only the goroutine that reads messages writes these, and it holds mu to do so.
	mu     sync.Mutex
	phase  phase
	client clientCapabilities
	units  encoding
	open   map[string]*document // by file name
}

// Serve speaks to one editor until it says exit, in ends, or ctx is done. It is an error if the editor has not
// asked for a shutdown by then. Faults that do not end the session are written to problems.
// Handlers is as for lang.Lint.
func Serve(ctx context.Context, in io.ReadCloser, out, problems io.Writer, handlers []string) error {
	s := &server{handlers: handlers, changed: make(chan struct{}, 1), open: map[string]*document{}}
	codec := boundedCodec{fault: make(chan error, 1)}
	stream := jsonrpc2.NewBufferedStream(struct {
		io.ReadCloser
		io.Writer
	}{in, out}, codec)
	s.publishDiagnostics(ctx, jsonrpc2.NewConn(ctx, stream, jsonrpc2.HandlerWithError(s.handle).SuppressErrClosed(), jsonrpc2.SetLogger(log.New(problems, "txco: ", 0))))

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.phase == shutDown:
		return nil
	case len(codec.fault) > 0:
		return fmt.Errorf("cannot read the editor's message: %w", <-codec.fault)
	}
	return errors.New("the session ended with no shutdown request; this command is for an editor to start")
}

// method answers a request, or takes a notification.
type method func(s *server, params json.RawMessage) (any, error)

var methods = map[string]method{
	"textDocument/didOpen":             notification((*server).didOpen),
	"textDocument/didChange":           notification((*server).didChange),
	"textDocument/didClose":            notification((*server).didClose),
	"textDocument/didSave":             notification((*server).diskChanged),
	"workspace/didChangeWatchedFiles":  notification((*server).diskChanged),
	"textDocument/codeAction":          query((*server).quickFixes),
	"textDocument/formatting":          query((*server).format),
	"textDocument/completion":          query((*server).complete),
	"textDocument/hover":               query((*server).hover),
	"textDocument/signatureHelp":       query((*server).signature),
	"textDocument/definition":          query((*server).definition),
	"textDocument/references":          query((*server).references),
	"textDocument/documentSymbol":      query((*server).outline),
	"textDocument/semanticTokens/full": query((*server).tokens),
}

func (s *server) handle(ctx context.Context, conn *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
	params := json.RawMessage("null")
	if req.Params != nil {
		params = *req.Params
	}
	switch {
	case req.Method == "exit":
		return nil, conn.Close()
	case s.phase == starting && req.Method == "initialize":
		return s.initialize(params)
	case s.phase == starting:
		return refuse(req, codeServerNotInitialized, "send initialize first")
	case s.phase == shutDown:
		return refuse(req, jsonrpc2.CodeInvalidRequest, "the server has shut down; send exit")
	case req.Method == "initialize":
		return refuse(req, jsonrpc2.CodeInvalidRequest, "the server is initialized already")
	case req.Method == "initialized":
		return nil, s.watchFiles(ctx, conn)
	case req.Method == "shutdown":
		s.mu.Lock()
		defer s.mu.Unlock()
		s.phase = shutDown
		return nil, nil
	case methods[req.Method] == nil:
		return refuse(req, jsonrpc2.CodeMethodNotFound, "txco does not serve "+req.Method)
	}
	return methods[req.Method](s, params)
}

// refuse answers a request with an error. A notification is dropped, as the protocol asks.
func refuse(req *jsonrpc2.Request, code int64, message string) (any, error) {
	if req.Notif {
		return nil, nil
	}
	return nil, &jsonrpc2.Error{Code: code, Message: message}
}

func decode[P any](raw json.RawMessage) (params P, _ error) {
	if err := json.Unmarshal(raw, &params); err != nil {
		return params, &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidParams, Message: err.Error()}
	}
	return params, nil
}

// notification makes a method of a change, which is made under the lock and outdates the diagnostics.
func notification(change func(*server, syncParams)) method {
	return func(s *server, raw json.RawMessage) (any, error) {
		params, err := decode[syncParams](raw)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		change(s, params)
		select {
		case s.changed <- struct{}{}:
		default:
		}
		return nil, nil
	}
}

// query makes a method of a question about an open document. Of any other document, the answer is null.
func query[R any](answer func(*server, *document, queryParams) R) method {
	return func(s *server, raw json.RawMessage) (any, error) {
		params, err := decode[queryParams](raw)
		doc := s.open[fileName(params.TextDocument.URI)]
		if err != nil || doc == nil {
			return nil, err
		}
		return answer(s, doc, params), nil
	}
}

func (s *server) initialize(raw json.RawMessage) (any, error) {
	params, err := decode[initializeParams](raw)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase, s.client, s.units = running, params.Capabilities, utf16Units
	if slices.Contains(s.client.General.PositionEncodings, utf8Units) {
		s.units = utf8Units
	}
	return initializeResult{
		ServerInfo: serverInfo{Name: "txco"},
		Capabilities: serverCapabilities{
			PositionEncoding: s.units,
			Sync:             syncOptions{OpenClose: true, Change: syncWholeText, Save: true},
			Completion:       triggers{[]string{"&", "@", ".", "/", ":"}},
			SignatureHelp:    triggers{[]string{"(", ","}},
			SemanticTokens:   tokenOptions{Legend: tokenLegend{Types: tokenTypes, Modifiers: []string{}}, Full: true},
			Hover:            true,
			Definition:       true,
			References:       true,
			DocumentSymbol:   true,
			Formatting:       true,
			CodeAction:       true,
		},
	}, nil
}

// watchFiles asks the editor to tell of rule files that other programs change. The reply is not awaited.
func (s *server) watchFiles(ctx context.Context, conn *jsonrpc2.Conn) error {
	if !s.client.Workspace.DidChangeWatchedFiles.DynamicRegistration {
		return nil
	}
	_, err := conn.DispatchCall(ctx, "client/registerCapability", json.RawMessage(`{"registrations": [{"id": "rules",
		"method": "workspace/didChangeWatchedFiles", "registerOptions": {"watchers": [{"globPattern": "**/*.txcl"}]}}]}`))
	return err
}

func (s *server) didOpen(p syncParams) { s.keep(p.TextDocument, p.TextDocument.Text) }

func (s *server) didChange(p syncParams) {
	for _, change := range p.ContentChanges {
		s.keep(p.TextDocument, change.Text)
	}
}

func (s *server) keep(id textDocument, text string) {
	doc := newDocument(id.URI, text, s.units)
	doc.version = &id.Version
	s.open[doc.file] = doc
}

func (s *server) didClose(p syncParams) { delete(s.open, fileName(p.TextDocument.URI)) }

// diskChanged has nothing to note, since every lint reads the disk anew.
func (s *server) diskChanged(syncParams) {}

// snapshot returns the open documents as they are now.
func (s *server) snapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot{open: maps.Clone(s.open), units: s.units, handlers: s.handlers}
}
