package ops

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// kv returns the KV for the run in hand.
func (o *Caller) kv() kv.KV {
	if o.Recorder == nil {
		return o.KV
	}
	return recordedKV{o.KV, o.Recorder}
}

// recordedKV tells a Recorder what a run reads and writes.
type recordedKV struct {
	kv.KV
	recorder *trace.Recorder
}

func (r recordedKV) note(items []store.Item, written bool) {
	for _, item := range items {
		r.recorder.Add(len(item.Namespace)+len(item.Name)+len(item.Value), func(saw *trace.Saw) {
			saw.KV = append(saw.KV, trace.Entry{
				Namespace: strings.Clone(item.Namespace), Key: []byte(item.Name),
				Value: strings.Clone(item.Value), Expires: item.Expires, Written: written,
			})
		})
	}
}

func (r recordedKV) TryRead(w *journal.Watermark, items []store.Item) kv.Wait {
	wait := r.KV.TryRead(w, items)
	if wait == kv.None {
		r.note(items, false)
	}
	return wait
}

func (r recordedKV) Read(ctx context.Context, w *journal.Watermark, items []store.Item) error {
	err := r.KV.Read(ctx, w, items)
	if err == nil {
		r.note(items, false)
	}
	return err
}

// List always reads the values, without which the keys could not be made again.
func (r recordedKV) List(ctx context.Context, w *journal.Watermark, after store.Key, limit int, values bool) ([]store.Item, error) {
	items, err := r.KV.List(ctx, w, after, limit, true)
	r.note(items, false)
	if !values {
		for i := range items {
			items[i].Value = ""
		}
	}
	return items, err
}

func (r recordedKV) TryWrite(w *journal.Watermark, items []store.Item, change kv.Change) (kv.Wait, error) {
	change, done := r.watch(items, change)
	wait, err := r.KV.TryWrite(w, items, change)
	if wait == kv.None {
		done(err)
	}
	return wait, err
}

func (r recordedKV) Write(ctx context.Context, w *journal.Watermark, items []store.Item, change kv.Change) error {
	change, done := r.watch(items, change)
	err := r.KV.Write(ctx, w, items, change)
	done(err)
	return err
}

// watch returns a Change that remembers what it is shown, and a function that records the write.
func (r recordedKV) watch(items []store.Item, change kv.Change) (_ kv.Change, done func(error)) {
	var mu sync.Mutex // a Change may be called after its write has given up
	found := map[int]store.Entry{}
	done = func(err error) {
		mu.Lock()
		defer mu.Unlock()
		for _, i := range slices.Sorted(maps.Keys(found)) {
			r.note([]store.Item{{Key: items[i].Key, Entry: found[i]}}, false)
		}
		if err == nil {
			r.note(items, true)
		}
	}
	if change == nil {
		return nil, done
	}
	return func(i int, old store.Entry) (store.Entry, error) {
		mu.Lock()
		found[i] = old
		mu.Unlock()
		return change(i, old)
	}, done
}

// maxRecordedRequest bounds the body of a request that is recorded.
const maxRecordedRequest = 256 << 10

// recordExchange tells any Recorder of a request, and of its answer or failure.
func (o *Caller) recordExchange(ctx context.Context, r *request, secrets map[string]string, got answer, failure error) {
	if o.Recorder == nil {
		return
	}
	e := trace.Exchange{Method: strings.Clone(r.method), URL: r.url.Redacted(), Status: got.status}
	for _, name := range r.secretNames() {
		e.Secrets = append(e.Secrets, strings.Clone(name))
	}
	if !slices.ContainsFunc(r.secrets, func(use secretUse) bool { return use.path != nil }) {
		if body, fits := r.encode(r.body, NewAllowance(maxRecordedRequest, nil)); fits {
			e.Request = body
		}
	}
	switch {
	case failure == nil:
		e.Body = recordedBody(got, secrets)
	case ctx.Err() != nil:
		e.Failure = "timeout"
	default:
		e.Failure = "failed"
	}
	o.Recorder.Add(len(e.URL)+len(e.Request)+len(e.Body), func(saw *trace.Saw) { saw.HTTP = append(saw.HTTP, e) })
}

// recordedBody returns a response's body in UTF-8, less any secret that the server has sent back.
func recordedBody(got answer, secrets map[string]string) []byte {
	a := value.NewArena(0) // a Task may not use its run's
	body, err := got.decoded(a)
	if err != nil || len(secrets) == 0 {
		return body
	}
	mask := a.Mask(slices.Collect(maps.Values(secrets)))
	if parsed, err := (expectation{}).parse(a, got); err == nil && len(body) > 0 {
		return mask.Apply(parsed).AppendJSON(nil) // JSON has more ways to spell a secret than a Mask knows
	}
	return []byte(mask.Text(string(body)))
}

// receivers returns how many receivers a message is said to have had, and tells any Recorder.
func (o *Caller) receivers(sender string, m processor.Message, count int) int {
	to := m.Topic + m.Conn
	if o.Receivers != nil {
		count = o.Receivers(to, count)
	}
	if o.Recorder == nil {
		return count
	}
	post := trace.Post{To: []byte(to), Receivers: count}
	if m.Self || m.Conn == sender {
		post.Own, post.Data, post.Close = true, []byte(m.Data), m.Close
	}
	o.Recorder.Add(len(post.To)+len(post.Data), func(saw *trace.Saw) { saw.Posts = append(saw.Posts, post) })
	return count
}
