package lint

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// Source is a rule in its stack.
type Source struct {
	*resolve.Rule
	Name string // its own, or its file's
	// Warn takes a warning about a place in its file. It is wrong if another stack hands on a
	// value for the top-level key unless, which may be empty.
	Warn func(warning syntax.Error, unless string)
	effects
	onlyForMessages bool // whether its WHEN names the phase "line", and not the connect run
}

func (r *Source) warnf(at syntax.Pos, format string, args ...any) {
	r.warnUnless("", at, format, args...)
}

func (r *Source) warnUnless(key string, at syntax.Pos, format string, args ...any) {
	r.Warn(syntax.Errorf(at, format, args...), key)
}

// Exports is what a stack may leave in the envelope.
type Exports struct {
	Jumps bool // whether a rule may take the run to another stack

	keys             []string // top-level, sorted
	public, anything bool     // whether it may write any public key, or any at all
}

// Has reports whether the stack may write a top-level key.
func (e Exports) Has(key string) bool {
	_, found := slices.BinarySearch(e.keys, key)
	return found || e.anything || e.public && !value.IsPrivate(key)
}

type stackLinter struct {
	guard envelope.Guard
	rules []*Source

	// What the rules do between them.
	written, writtenOnConnect []value.Path
	mentioned                 []value.Path
	mayBeAbsent               []value.Path       // where an op puts a result that it may not have
	parsesResponses           bool               // whether an HTTP op has into
	mergesResponses           bool               // whether one has neither into nor trust
	writesAnything            bool               // whether a path that is written is known only at run time
	writesTo                  map[string][]write // by top-level key
	keys                      []string           // of writesTo, sorted
	jumps                     bool               // whether a run may go to another stack
	returns                   bool               // whether a run may come to a scope after a later one, or again
	skipsOnConnect            bool               // whether the connect run may halt or jump
	alone                     bool               // whether runs begin and end here

	layouts  map[string]pack.Shape // by their text
	steps    int                   // toward maxSteps
	warnedOf map[string]bool       // the unwritten keys of the rule in hand
}

func newStackLinter(guard envelope.Guard, rules []*Source) *stackLinter {
	return &stackLinter{guard: guard, rules: rules, writesTo: map[string][]write{}, layouts: map[string]pack.Shape{}, warnedOf: map[string]bool{}}
}

// Stack warns of the mistakes that only the rules of a stack show together, given them in the order that
// they run. It calls rehearse for a rule, if there is one, that would fail every connect run.
func Stack(name string, guard envelope.Guard, rules []*Source, rehearse func() (*Source, error)) Exports {
	l := newStackLinter(guard, rules)
	for _, r := range rules {
		r.effects = effectsOf(r.Rule, name)
		l.note(r)
		l.noteWrites(r)
	}
	l.loops()
	l.unaskedEvents()
	inlet := strings.HasPrefix(path.Base(name), "_")
	if inlet {
		if r, err := rehearse(); err != nil {
			r.warnf(r.Pos, `rule %s also fires on the connect run, and fails there (%v), which closes every connection; add WHEN @tcp.phase == "line"`, r.Name, err)
		}
	}
	l.written, l.writtenOnConnect, l.mentioned = distinct(l.written), distinct(l.writtenOnConnect), distinct(l.mentioned)
	l.keys, l.alone = slices.Sorted(maps.Keys(l.writesTo)), inlet && !l.jumps
	for _, r := range rules {
		if !l.spent() {
			l.check(r)
		}
	}
	return Exports{Jumps: l.jumps, keys: l.keys, public: l.mergesResponses, anything: l.writesAnything}
}

func (l *stackLinter) check(r *Source) {
	l.reads(r)
	for test := range r.When.Find(resolve.Test) {
		l.comparedWithNumber(r, test)
	}
	l.comparedWithFalse(r)
	l.readsResponse(r)
	if r.Op != nil && r.Op.Requests {
		l.request(r)
	}
}

func distinct(paths []value.Path) []value.Path {
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

func (l *stackLinter) note(r *Source) {
	l.mentioned = append(l.mentioned, r.Mentions...)
	l.written = append(l.written, r.writes...)
	if mayFireOnConnect(r.When) {
		l.writtenOnConnect = append(l.writtenOnConnect, r.writes...)
		l.skipsOnConnect = l.skipsOnConnect || r.leaves || r.jump != nil
	} else {
		r.onlyForMessages = strings.Contains(r.When.Text, `"line"`)
	}
	if r.Op == nil {
		return
	}
	results, computed := resultsOf(r.Rule)
	l.written = append(l.written, results...)
	l.writesAnything = l.writesAnything || computed
	switch {
	case r.Op.Requests && r.Gives("into"):
		l.parsesResponses = true
	case r.Op.Requests && r.Gives("trust"):
		l.writesAnything = true
	case r.Op.Requests:
		l.mergesResponses = true
	case r.Op.MayGiveNothing && !r.Gives("fallback"):
		l.mayBeAbsent = append(l.mayBeAbsent, results...)
	}
}

// noteWrites notes what a rule writes, and where it may send the run.
func (l *stackLinter) noteWrites(r *Source) {
	steers := r.Op != nil && (r.Op.Jumps || r.Gives("trust"))
	add := func(path value.Path, e *resolve.Expr) {
		l.writesTo[path[0]] = append(l.writesTo[path[0]], write{r, path, e})
		steers = steers || path.Related([]value.Path{envelope.Goto.Path})
	}
	for _, a := range r.Writes() {
		add(a.Target.Keys, a.Value)
	}
	for _, pick := range r.Picks {
		add(pick.Target.Keys, nil)
	}
	results, _ := resultsOf(r.Rule)
	for _, path := range results {
		add(path, nil)
	}
	l.jumps = l.jumps || steers && r.jump == nil
	l.returns = l.returns || l.jumps || r.jump != nil && r.target <= r.Scope
}

// mayFireOnConnect reports whether a WHEN is absent, or names the connect run itself or in a function.
func mayFireOnConnect(when *resolve.Expr) bool {
	names := func(e *resolve.Expr) bool {
		return strings.Contains(e.Text, `"connect"`) || strings.Contains(e.Text, `@client.body == ""`)
	}
	return when == nil || names(when) || slices.ContainsFunc(slices.Collect(when.Find(resolve.Test)), names)
}

// unaskedEvents warns of each rule that waits for an event, in a stack that asks for none.
func (l *stackLinter) unaskedEvents() {
	if slices.ContainsFunc(l.rules, func(r *Source) bool { return envelope.Events.Path.Related(r.writes) }) {
		return
	}
	for _, r := range l.rules {
		if event, at := awaitedBy(r.When); event != "" {
			r.warnf(at, "this event comes only if a rule asks for it: EMIT @tcp.res.events = [%q]", event)
		}
	}
}

// awaitedBy finds a test for an event that must be asked for: of the phase, or of a fact that only it has.
func awaitedBy(when *resolve.Expr) (event string, at syntax.Pos) {
	for test := range when.Find(resolve.Test) {
		left, right := test.Args[0], test.Args[1]
		if test.Op != "==" || !left.Is(resolve.Path) || !right.Value.IsString() {
			continue
		}
		for _, event := range []string{"close", "message"} {
			if field := fieldName(left.Keys); field == "tcp.phase" && right.Value.Is(event) || strings.HasPrefix(field+".", "tcp."+event+".") {
				return event, right.Pos
			}
		}
	}
	return "", 0
}

var statePath, errorStatusPath = envelope.At("tcp.state"), envelope.At("error.status")

// comparedWithNumber warns of a test that takes what is not there yet for 0, or a success for a failure.
func (l *stackLinter) comparedWithNumber(r *Source, test *resolve.Expr) {
	left, right := test.Args[0], test.Args[1]
	if !left.Is(resolve.Path) || !right.Value.IsNumber() || l.spent() {
		return
	}
	l.spend(len(l.mayBeAbsent) + len(l.writtenOnConnect) + len(r.When.Text))
	if slices.Equal(left.Keys, errorStatusPath) && test.Op == "==" && int(right.Value.Float())/100 == 2 && l.mergesResponses && !l.parsesResponses {
		r.warnf(test.Pos, "rule %s never fires: with no into, a 2xx response succeeds whatever its body; EMIT in the rule that makes the request", r.Name)
	}
	absent := slices.ContainsFunc(l.mayBeAbsent, func(p value.Path) bool { return slices.Equal(p, left.Keys) })
	if left.Keys.HasPrefix(statePath) {
		absent = !append(slices.Clone(envelope.State.Path), left.Keys[len(statePath):]...).Related(l.writtenOnConnect)
	}
	// A missing path passes only !=, so the test goes wrong if its operator has the sign by which 0 compares.
	sign := rune("<=>"[1+value.CompareNumbers(value.NewInt(0), right.Value)])
	if absent && strings.ContainsRune(test.Op, sign) && !asksIfPresent(r.When) {
		r.warnf(test.Pos, "rule %s compares %s, which is no number while it is missing; to count it as 0, write &coalesce(&number(%[2]s), 0), or else test exists %[2]s", r.Name, left.Text)
	}
}

// comparedWithFalse warns of a WHEN such as ._ok == false, where ._ok is written only for messages.
func (l *stackLinter) comparedWithFalse(r *Source) {
	test := r.When.Unwrap()
	if !l.alone || l.skipsOnConnect || !test.Is(resolve.Test) || test.Op != "==" {
		return
	}
	left, right := test.Args[0], test.Args[1]
	if !left.Is(resolve.Path) || !right.Is(resolve.Literal) || !strings.EqualFold(right.Text, "false") {
		return
	}
	writes := l.writesTo[left.Keys[0]]
	l.spend(len(writes))
	mayPrecedeMessages := func(w write) bool { return !w.rule.onlyForMessages }
	if len(writes) > 0 && !l.comesUnwritten(left.Keys[0]) && !slices.ContainsFunc(writes, mayPrecedeMessages) {
		r.warnf(test.Pos, "%.60s == false also holds on the connect run, where %.60[1]s is missing; add && exists %.60[1]s", left.Text)
	}
}

// asksIfPresent reports whether a condition shows that its author has thought of what is missing.
func asksIfPresent(when *resolve.Expr) bool {
	for node := range when.Find(resolve.Exists, resolve.Literal) {
		if node.Is(resolve.Exists) || node.IsNull() {
			return true
		}
	}
	return false
}

// isPrivate reports whether a top-level key is private, and the rules' own.
func isPrivate(key string) bool {
	return value.IsPrivate(key) && key != envelope.Reserved && key != envelope.Timestamp
}

// isDefaultTarget reports whether some op puts its result at a path unless a rule says otherwise.
func isDefaultTarget(path value.Path) bool {
	return slices.ContainsFunc(builtin.Ops, func(op *builtin.Op) bool { return slices.Equal(op.Option("into").Default, path) })
}

// readsResponse warns of a private key that only a response could give.
func (l *stackLinter) readsResponse(r *Source) {
	if !l.mergesResponses || l.writesAnything {
		return
	}
	for _, path := range r.Mentions {
		l.spend(len(r.Views) + len(l.written))
		if l.spent() {
			return
		}
		top := path[:1]
		if isPrivate(top[0]) && !slices.Contains(r.Views, top[0]) && !top.Related(l.written) && !isDefaultTarget(top) {
			r.warnf(r.Pos, "rule %s reads %s, which no rule writes, and a response's keys that start with _ are dropped; put the response somewhere WITH into, or add trust = true", r.Name, envelope.FormatPath(top))
			return
		}
	}
}

// request warns of a status that nothing looks at, and of a body that leaves out what the rules have kept.
func (l *stackLinter) request(r *Source) {
	l.spend(len(l.written) + len(l.mentioned) + len(l.rules))
	given := r.Option("status_into")
	if status := envelope.ParsePath(stringOf(given)); status != nil && (value.IsPrivate(status[0]) || envelope.Send.Path.Related(l.written)) && !status.Related(l.mentioned) {
		r.warnf(given.Pos, "rule %s succeeds with any status, and no rule reads %s; test it, or leave out status_into so that only a 2xx succeeds", r.Name, envelope.FormatPath(status))
	}
	method := stringOf(r.Option("method"))
	if r.Selects || r.Gives("body_path") || !builtin.SendsBody(strings.ToUpper(cmp.Or(method, "POST"))) {
		return
	}
	if private := l.privateBefore(r); private != nil {
		r.warnf(r.Exec.Pos, "rule %s posts the envelope without %s, which is private; say what to send with body_path or SELECT, or send everything with SELECT *", r.Name, envelope.FormatPath(private))
	}
}

// privateBefore returns the state, or a private key, that may be there when a rule fires. Otherwise it is nil.
func (l *stackLinter) privateBefore(r *Source) value.Path {
	if envelope.State.Path.Related(l.written) {
		return statePath
	}
	if i := slices.IndexFunc(r.Views, isPrivate); i >= 0 {
		return value.Path{r.Views[i]}
	}
	for _, earlier := range l.rules[:l.from(r.Scope)] {
		l.steps += len(earlier.Outputs)
		for _, key := range earlier.Outputs {
			if isPrivate(key.Path[0]) {
				return key.Path[:1]
			}
		}
	}
	return nil
}
