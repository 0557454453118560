package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

// A save is several events: a truncation and a write, or two renames. It is
// over once the tree has been quiet for a moment, or at the latest after maxSettle.
const (
	quiet     = 100 * time.Millisecond
	maxSettle = 2 * time.Second
)

// Watcher follows the changes to a workspace. Call Scan and Wait in turn.
type Watcher struct {
	dir    string
	notify *fsnotify.Watcher
}

// NewWatcher returns a Watcher of dir/OPS, which the caller must close.
func NewWatcher(dir string) *Watcher { return &Watcher{dir: filepath.Clean(dir)} }

// Scan lists the stacks. Any later change ends the next Wait, even if Scan fails.
func (w *Watcher) Scan() (*Tree, error) {
	// A folder must be watched before it is read, or a file could slip in between.
	var watched []string
	for {
		tree, err := Scan(w.dir)
		folders := append([]string{w.dir}, tree.folders...)
		if slices.Equal(folders, watched) {
			return tree, err
		}
		if watchErr := w.watch(folders); watchErr != nil && err == nil {
			return nil, fmt.Errorf("cannot watch %s for changes: %w", w.dir, watchErr)
		}
		watched = folders
	}
}

// watch starts afresh: an old watch follows a renamed folder, not its name.
func (w *Watcher) watch(folders []string) error {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	w.Close()
	w.notify = notify
	for _, folder := range folders {
		if err := notify.Add(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Wait returns once something has changed and the tree has settled.
func (w *Watcher) Wait(ctx context.Context) error {
	var settled, overdue <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-settled:
			return nil
		case <-overdue:
			return nil
		case <-w.notify.Errors: //nolint:errcheck // events were lost, and the next Scan makes up for them
		case event := <-w.notify.Events:
			if w.isBesideOPS(event.Name) {
				continue
			}
		}
		settled = time.After(quiet)
		if overdue == nil {
			overdue = time.After(maxSettle)
		}
	}
}

// isBesideOPS reports a neighbour of OPS, such as a log, that cannot be a rule.
func (w *Watcher) isBesideOPS(file string) bool {
	return filepath.Dir(file) == w.dir && filepath.Base(file) != opsFolder && filepath.Ext(file) != ".txcl"
}

// Close stops watching.
func (w *Watcher) Close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
}
