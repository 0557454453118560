// Package ingress reads the operator's routes from listener names to stacks.
package ingress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"

	"go.uber.org/zap"
	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"

	"github.com/txco/txco/route"
)

const maxFileBytes = 4 << 20

// Routes maps a listener's name to the stack that its connections enter.
type Routes = map[string]route.Target

// ParseFlag reads values such as "raw=shop/_tcp,iot=acme:fleet/_tcp".
func ParseFlag(values []string) (Routes, error) {
	routes := Routes{}
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for _, entry := range strings.FieldsFunc(strings.Join(values, ","), isSeparator) {
		name, stack, _ := strings.Cut(entry, "=")
		if name == "" || stack == "" {
			return nil, fmt.Errorf("%q is not LISTENER=[TENANT:]STACK, such as default=shop/_tcp", entry)
		}
		target := route.Target{Tenant: route.DefaultTenant, Stack: stack}
		if tenant, stack, ok := strings.Cut(stack, ":"); ok {
			target = route.Target{Tenant: tenant, Stack: stack}
		}
		if err := target.Validate(); err != nil {
			return nil, fmt.Errorf("%q: %w", entry, err)
		}
		if _, ok := routes[name]; ok {
			return nil, fmt.Errorf("listener %q is routed twice; keep one entry", name)
		}
		routes[name] = target
	}
	return routes, nil
}

// Load returns the routes in file, if one is named, with overrides laid over them.
func Load(file string, overrides Routes, log *zap.Logger) (Routes, error) {
	if file == "" {
		return overrides, nil
	}
	routes, err := readFile(file)
	if err != nil {
		return nil, err
	}
	if len(routes) == 0 {
		// A misspelt "ingress" or "tcp" cannot be told from somebody else's key.
		log.Warn("the ingress file has no routes under ingress.tcp.listeners", zap.String("file", file))
	}
	return overlay(routes, overrides), nil
}

// Reload is Load for a node that has the current routes. A file that is empty, half
// written or misspelt must not withdraw them: that takes "listeners: {}".
func Reload(file string, overrides, current Routes) (Routes, error) {
	routes, err := readFile(file)
	if err != nil {
		return nil, err
	}
	if routes == nil && len(current) > len(overrides) {
		return nil, fmt.Errorf("%s has nothing under ingress.tcp.listeners; to withdraw every route, write listeners: {} there", file)
	}
	return overlay(routes, overrides), nil
}

func overlay(routes, overrides Routes) Routes {
	all := Routes{}
	maps.Copy(all, routes)
	maps.Copy(all, overrides)
	return all
}

// readFile reads the routes under ingress.tcp.listeners in a YAML file, or nil if
// there is no mapping there. The rest of the file may belong to others, so only
// ingress.tcp is held to a schema.
func readFile(path string) (Routes, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB; is it the routing file?", path, maxFileBytes>>20)
	}
	routes, err := parse(text)
	if at, ok := errors.AsType[*yaml.LoadError](err); ok {
		var hint string
		if at.Stage == yaml.ScannerStage && bytes.ContainsRune(text, '\t') {
			hint = "; indent with spaces or with tabs, not both"
		}
		return nil, fmt.Errorf("%s:%d: %s%s", path, max(at.Mark.Line, 1), at.Message, hint)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return routes, nil
}

func parse(text []byte) (Routes, error) {
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(tabindent.New()))
	if err != nil {
		return nil, err
	}
	var routes Routes
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			return routes, nil
		} else if err != nil {
			return nil, err
		}
		for _, root := range document.Content {
			routes, err = addRoutes(routes, root)
			if err != nil {
				return nil, err
			}
		}
	}
}

func addRoutes(routes Routes, root *yaml.Node) (Routes, error) {
	file, err := mapping(root, "the file")
	if err != nil {
		return nil, err
	}
	heads, err := mapping(file["ingress"], "ingress")
	if err != nil {
		return nil, err
	}
	tcp, err := mapping(heads["tcp"], "ingress.tcp", "listeners")
	if err != nil {
		return nil, err
	}
	listeners, err := mapping(tcp["listeners"], "ingress.tcp.listeners")
	if err != nil {
		return nil, err
	}
	if routes == nil && listeners != nil {
		routes = Routes{}
	}
	for _, name := range slices.Sorted(maps.Keys(listeners)) {
		if _, ok := routes[name]; ok {
			return nil, errorAt(listeners[name], "listener %q is routed twice; keep one entry", name)
		}
		routes[name], err = target(listeners[name], name)
		if err != nil {
			return nil, err
		}
	}
	return routes, nil
}

func target(node *yaml.Node, listener string) (route.Target, error) {
	what := fmt.Sprintf("listener %q", listener)
	keys, err := mapping(node, what, "tenant", "stack")
	if err != nil {
		return route.Target{}, err
	}
	var t route.Target
	if err := node.Load(&t); err != nil {
		return t, err
	}
	if keys["tenant"] == nil {
		t.Tenant = route.DefaultTenant
	} else if t.Tenant == "" { // as a template leaves it when its variable is unset
		return t, errorAt(keyNode(node, "tenant"), "%s has a blank tenant; name one, or leave the key out for %q", what, route.DefaultTenant)
	}
	if t.Stack == "" {
		return t, errorAt(node, "%s names no stack; write {tenant: default, stack: shop/_tcp}", what)
	}
	if err := t.Validate(); err != nil {
		return t, errorAt(node, "%s: %v", what, err)
	}
	return t, nil
}

// mapping returns node's values by key; an absent or null node has none. If
// known keys are given, any other key is an error.
func mapping(node *yaml.Node, what string, known ...string) (map[string]*yaml.Node, error) {
	if node == nil || node.ShortTag() == "!!null" {
		return nil, nil
	}
	if node.ShortTag() != "!!map" {
		return nil, errorAt(node, "%s must hold keys and values, as in ingress: {tcp: {listeners: {raw: {stack: shop/_tcp}}}}", what)
	}
	var loaded map[string]yaml.Node
	if err := node.Load(&loaded); err != nil {
		return nil, err
	}
	values := make(map[string]*yaml.Node, len(loaded))
	for _, key := range slices.Sorted(maps.Keys(loaded)) {
		if known != nil && !slices.Contains(known, key) {
			return nil, errorAt(keyNode(node, key), "unknown key %q in %s, which takes %s", key, what, strings.Join(known, " and "))
		}
		values[key] = new(loaded[key])
	}
	return values, nil
}

// keyNode returns where key is written in node, or node if an alias brought it in.
func keyNode(node *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == key {
			return pair[0]
		}
	}
	return node
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &yaml.LoadError{Mark: yaml.Mark{Line: node.Line}, Message: fmt.Sprintf(format, args...)}
}
